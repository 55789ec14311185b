#pragma once

#include <fcntl.h>
#include <fmt/format.h>

#include <algorithm>
#include <ext/stdio_filebuf.h>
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

namespace verbsim::io {

/// Throws std::runtime_error if `path` is one of `inputs`, or a program.
inline void check_overwriting(std::string_view flag, const std::string& path,
                              const std::vector<std::string>& inputs) {
  namespace fs = std::filesystem;
  std::error_code missing;
  if (!fs::is_regular_file(path, missing)) return;
  if (std::ranges::any_of(
          inputs, [&](const std::string& input) { return fs::equivalent(path, input, missing); })) {
    throw std::runtime_error(
        fmt::format("{} {}: that would overwrite an input or another report", flag, path));
  }
  // A forgotten file name makes the flag take the command that follows it.
  std::string start(4, ' ');
  std::ifstream{path, std::ios::binary}.read(start.data(), std::ssize(start));
  if (start == "\177ELF" || start.starts_with("#!"))
    throw std::runtime_error(fmt::format("{} {}: that would overwrite a program", flag, path));
}

/// A report, opened before the work starts so that no work is lost to a bad path.
class OutputFile {
 public:
  /// Throws std::exception.
  OutputFile(std::string_view flag, std::string path, const std::vector<std::string>& inputs)
      : path_(std::move(path)), buffer_(create(flag, path_, inputs), std::ios::out) {}

  std::ostream& stream() { return stream_; }

  /// Throws std::system_error if this, or anything before it, could not be written.
  void write(std::string_view text) {
    if (!(stream_ << text).flush()) detail::throw_errno("cannot write " + path_);
  }

 private:
  static int create(std::string_view flag, const std::string& path,
                    const std::vector<std::string>& inputs) {
    if (detail::folded(std::filesystem::path{path}.extension().string()) == ".toml") {
      throw std::runtime_error(
          fmt::format("{} {}: that names a scenario, not a file for the report", flag, path));
    }
    check_overwriting(flag, path, inputs);
    const int fd = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (fd < 0) detail::throw_errno("cannot write " + path);
    return fd;
  }

  std::string path_;
  __gnu_cxx::stdio_filebuf<char> buffer_;  // The command would inherit an ofstream's descriptor.
  std::ostream stream_{&buffer_};
};

}  // namespace verbsim::io
