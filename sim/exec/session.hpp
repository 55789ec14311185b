#pragma once

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <filesystem>
#include <fstream>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <verbsim/core/detail/file.hpp>

#include "exec/cleanup_process.hpp"
#include "exec/counters.hpp"
#include "exec/places.hpp"
#include "exec/plan.hpp"
#include "exec/preloading.hpp"
#include "exec/process_table.hpp"
#include "record/recording.hpp"

namespace verbsim::exec {

/// A file in the run's folder, which its processes map too.
template <class Content>
std::shared_ptr<Content> create_shared(const std::string& path, mode_t mode = 0666) {
  const detail::File file{open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode),
                          "cannot create " + path};
  fchmod(file.fd(), mode);
  // Reserved now, or a full /dev/shm would be a SIGBUS later.
  errno = posix_fallocate(file.fd(), 0, sizeof(Content));
  if (errno != 0) detail::throw_errno("cannot create " + path);
  return {new (detail::map_shared(file, sizeof(Content), path.c_str())) Content{},
          [](Content* mapped) { munmap(mapped, sizeof(Content)); }};
}

/// What a run does besides carrying out its plan.
struct Extras {
  record::Recording* recording = nullptr;
  bool discovers = false;
  bool moves_ports = false;
};

/// The folders and files that one command's processes share.
class Session {
 public:
  /// Throws std::system_error.
  Session(const Plan& plan, const std::optional<std::string>& fabric, const Extras& extras = {})
      // Containers may share /dev/shm, and so a process id would not be unique.
      : run_(fmt::format("run-{:08x}{:08x}", std::random_device{}(), std::random_device{}())),
        settings_(create_shared<RunSettings>(run_.inside() / settings_name, 0444)),
        counters_(create_shared<Counters>(run_.inside() / counters_name)) {
    if (fabric) named_.emplace("fabric-" + *fabric);
    fs::create_directory_symlink(named_ ? named_->inside() : ".", run_.inside() / fabric_name);
    plan.write(*settings_);
    settings_->discovers = extras.discovers;
    settings_->moves_ports = extras.moves_ports;
    if (settings_->checks)
      process_table_ = create_shared<ProcessTable>(run_.inside() / process_table_name);
    if (extras.discovers) places_ = create_shared<Places>(run_.inside() / places_name);
    if (extras.recording != nullptr && extras.recording->wanted()) open_spool(*extras.recording);
  }

  /// Every program that this process starts from now on belongs to the run.
  void enter() const { prepare_environment(run_.inside()); }
  /// Call it in the process that is about to become the command.
  void note_command() const { counters_->command = getpid(); }

  /// When the command has ended. Throws std::system_error.
  void hand_over_events() const {
    if (recording_ == nullptr) return;
    errno = counters_->recording_failure;
    if (errno != 0) detail::throw_errno("cannot record in " + fs::temp_directory_path().string());
    std::ifstream spool{run_.inside() / record::spool_name, std::ios::binary};
    if (!spool) detail::throw_errno("cannot read the recording");
    recording_->take(spool);
  }

  [[nodiscard]] const RunSettings& settings() const { return *settings_; }
  [[nodiscard]] const Counters& counters() const { return *counters_; }
  /// Null unless the run checks, or discovers.
  [[nodiscard]] const ProcessTable* process_table() const { return process_table_.get(); }
  [[nodiscard]] const Places* places() const { return places_.get(); }

 private:
  /// On disk, as /dev/shm may be small, and with no name, so that it cannot be left behind.
  void open_spool(record::Recording& recording) {
    std::string path = fs::temp_directory_path() / "verbsim-XXXXXX";
    spool_ = {mkostemp(path.data(), O_CLOEXEC), "cannot create " + path};
    fs::remove(path);
    fs::create_symlink(fmt::format("/proc/{}/fd/{}", getpid(), spool_.fd()),
                       run_.inside() / record::spool_name);
    recording_ = &recording;
    settings_->records = true;
    settings_->records_payloads = recording.wants_payloads();
  }

  CleanupProcess cleanup_;
  SharedFolder run_;
  std::optional<SharedFolder> named_;
  std::shared_ptr<RunSettings> settings_;
  std::shared_ptr<Counters> counters_;
  std::shared_ptr<ProcessTable> process_table_;
  std::shared_ptr<Places> places_;
  detail::File spool_;
  record::Recording* recording_ = nullptr;
};

}  // namespace verbsim::exec
