// What <verbsim/ctl.h> calls. Programs have that header compiled in, so this must stay as it is.
#include <fcntl.h>

#include <cstdint>
#include <exception>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <verbsim/core/detail/gpu_ranges.hpp>

#include "ctl/status.hpp"
#include "exec/stored_text.hpp"
#include "preload/run.hpp"

namespace verbsim::preload {
namespace {

/// False for any other operation. For these, the text is an address and the id a length.
bool marks_gpu_memory(std::string_view operation, long long length, const void* start) {
  detail::GpuRanges& ranges = detail::GpuRanges::instance();
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  if (operation == "mark" && !ranges.mark(address, static_cast<std::uint64_t>(length)))
    throw std::invalid_argument(detail::bad_gpu_range);
  if (operation == "unmark" && !ranges.unmark(address))
    throw std::invalid_argument("no range of GPU memory starts there");
  return operation == "mark" || operation == "unmark";
}

long long carry_out(std::string_view operation, long long id, std::string& text) {
  if (id < 0 || id > live::last_rule_id)
    throw std::invalid_argument(fmt::format("there is no rule {}", id));
  const auto rule = static_cast<control::Cause>(id);
  control::Control fabric{open_fabric(), settings()};
  if (operation == "inject") return fabric.inject(text);
  if (operation == "fired") return static_cast<long long>(fabric.find(rule).fired);
  if (operation == "clear") {
    fabric.clear(rule != 0 ? std::optional{rule} : std::nullopt);
  } else if (operation == "status") {
    text = control::json_text(control::status_of(fabric));
  } else {
    throw std::invalid_argument("the program's <verbsim/ctl.h> is newer than this verbsim");
  }
  return 0;
}

}  // namespace
}  // namespace verbsim::preload

extern "C" long long verbsim_ctl_entry(const char* operation, long long id, const char** text) {
  thread_local std::string result;
  thread_local std::string error;
  if (std::string_view{operation} == "error") {
    *text = error.c_str();
    return 0;
  }
  try {
    if (!verbsim::preload::in_a_run())
      throw std::runtime_error("the program is not running under verbsim exec");
    if (verbsim::preload::marks_gpu_memory(operation, id, *text)) return 0;
    result = *text != nullptr ? *text : "";
    const long long number = verbsim::preload::carry_out(operation, id, result);
    *text = result.c_str();
    return number;
  } catch (const std::exception& failure) {
    error = failure.what();
    return -1;
  }
}
