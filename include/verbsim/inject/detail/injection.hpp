#pragma once

#include <memory>
#include <utility>
#include <verbsim/core/detail/thread_guard.hpp>
#include <verbsim/core/trace.hpp>
#include <verbsim/inject/rules/rule_set.hpp>
#include <verbsim/model/cluster.hpp>

namespace verbsim::detail {

/// What the processes under one injector share.
struct Injection {
  /// With a model and a trace of its own.
  Injection() : Injection(std::make_shared<model::Cluster>(), std::make_shared<TraceLog>()) {}
  Injection(std::shared_ptr<model::Cluster> model, std::shared_ptr<TraceLog> log)
      : cluster(std::move(model)), trace(std::move(log)), rules(*cluster, *trace) {}

  std::shared_ptr<model::Cluster> cluster;
  std::shared_ptr<TraceLog> trace;
  RuleSet rules;
  /// Guards the other three.
  ThreadGuard mutex;
};

}  // namespace verbsim::detail
