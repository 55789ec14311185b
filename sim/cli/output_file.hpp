#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>
#include <verbsim/core/detail/file.hpp>
#include <verbsim/core/detail/spelling.hpp>

namespace verbsim::cli {

/// A report, opened before the work starts so that no work is lost to a bad path.
class OutputFile {
 public:
  /// Throws std::exception.
  OutputFile(std::string_view flag, std::string path, const std::vector<std::string>& inputs)
      : path_(std::move(path)) {
    namespace fs = std::filesystem;
    // A forgotten file name makes the flag take the scenario that follows it.
    if (detail::folded(fs::path{path_}.extension().string()) == ".toml") {
      throw std::runtime_error(
          fmt::format("{} {}: that names a scenario, not a file for the report", flag, path_));
    }
    std::error_code missing;
    if (std::ranges::any_of(inputs, [&](const std::string& input) {
          return fs::is_regular_file(input, missing) && fs::equivalent(path_, input, missing);
        })) {
      throw std::runtime_error(
          fmt::format("{} {}: that would overwrite an input or another report", flag, path_));
    }
    stream_.open(path_, std::ios::binary);
    write({});
  }

  std::ostream& stream() { return stream_; }

  /// Throws std::system_error if this, or anything before it, could not be written.
  void write(std::string_view text) {
    if (!(stream_ << text).flush()) detail::throw_errno("cannot write " + path_);
  }

 private:
  std::string path_;
  std::ofstream stream_;
};

}  // namespace verbsim::cli
