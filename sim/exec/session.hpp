#pragma once

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>
#include <optional>
#include <random>
#include <stdexcept>
#include <string>
#include <string_view>
#include <verbsim/core/detail/file.hpp>

#include "exec/janitor.hpp"
#include "exec/places.hpp"
#include "exec/plan.hpp"
#include "exec/roster.hpp"
#include "record/recording.hpp"

namespace verbsim::exec {

namespace fs = std::filesystem;

/// Beside the program in a build folder, and at a fixed distance from it once installed.
inline fs::path find_preload_library() {
  const fs::path here = fs::read_symlink("/proc/self/exe").parent_path();
  fs::path installed = (here / VERBSIM_PRELOAD_FOLDER / VERBSIM_PRELOAD_NAME).lexically_normal();
  if (fs::exists(here / VERBSIM_PRELOAD_NAME)) return here / VERBSIM_PRELOAD_NAME;
  if (!fs::exists(installed)) throw std::runtime_error(installed.string() + " is missing");
  return installed;
}

/// A file in the run's folder, which its processes map too.
template <class Content>
std::shared_ptr<Content> create_shared(const std::string& path) {
  const detail::File file{open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666),
                          "cannot create " + path};
  fchmod(file.fd(), 0666);
  // Reserved now, or a full /dev/shm would be a SIGBUS later.
  errno = posix_fallocate(file.fd(), 0, sizeof(Content));
  if (errno != 0) detail::throw_errno("cannot create " + path);
  return {new (detail::map_shared(file, sizeof(Content), path.c_str())) Content{},
          [](Content* mapped) { munmap(mapped, sizeof(Content)); }};
}

inline void set_variable(const char* name, const std::string& value) {
  setenv(name, value.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): there is one thread.
}

inline void extend_variable(const char* name, const std::string& value) {
  const std::string_view present = variable(name);
  set_variable(name, present.empty() ? value : fmt::format("{}:{}", present, value));
}

inline void prepare_environment(const fs::path& folder) {
  fs::path library = find_preload_library();
  // LD_PRELOAD has no way to quote these.
  if (library.string().find_first_of(" :$") != std::string::npos) {
    fs::create_symlink(library, folder / library.filename());
    library = folder / library.filename();
  }
  extend_variable("LD_PRELOAD", library);
  extend_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
  set_variable(run_variable, folder);
}

/// What a run does besides carrying out its plan.
struct Extras {
  record::Recording* recording = nullptr;
  bool surveys = false;
  bool moves_ports = false;
};

/// The folders and the ledger that one command's processes share.
class Session {
 public:
  /// Throws std::system_error.
  Session(const Plan& plan, const std::optional<std::string>& fabric, const Extras& extras = {})
      // Containers may share /dev/shm, and so a process id would not be unique.
      : run_(fmt::format("run-{:08x}{:08x}", std::random_device{}(), std::random_device{}())),
        ledger_(create_shared<Ledger>(run_.inside() / ledger_name)) {
    if (fabric) named_.emplace("fabric-" + *fabric);
    fs::create_directory_symlink(named_ ? named_->inside() : ".", run_.inside() / fabric_name);
    plan.write(*ledger_);
    ledger_->surveys = extras.surveys;
    ledger_->moves_ports = extras.moves_ports;
    if (ledger_->checks) roster_ = create_shared<Roster>(run_.inside() / roster_name);
    if (extras.surveys) places_ = create_shared<Places>(run_.inside() / places_name);
    if (extras.recording != nullptr && extras.recording->wanted()) open_spool(*extras.recording);
  }

  /// Every program that this process starts from now on belongs to the run.
  void enter() const {
    prepare_environment(run_.inside());
    if (roster_) roster_->command = getpid();
  }

  /// When the command has ended. Throws std::system_error.
  void hand_over_events() const {
    if (recording_ == nullptr) return;
    errno = ledger_->recording_failure;
    if (errno != 0) detail::throw_errno("cannot record in " + fs::temp_directory_path().string());
    std::ifstream spool{run_.inside() / record::spool_name, std::ios::binary};
    recording_->take(spool);
  }

  [[nodiscard]] const Ledger& ledger() const { return *ledger_; }
  /// Null unless the run checks, or surveys.
  [[nodiscard]] const Roster* roster() const { return roster_.get(); }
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
    ledger_->records = true;
    ledger_->records_payloads = recording.wants_payloads();
  }

  Janitor janitor_;
  SharedFolder run_;
  std::optional<SharedFolder> named_;
  std::shared_ptr<Ledger> ledger_;
  std::shared_ptr<Roster> roster_;
  std::shared_ptr<Places> places_;
  detail::File spool_;
  record::Recording* recording_ = nullptr;
};

}  // namespace verbsim::exec
