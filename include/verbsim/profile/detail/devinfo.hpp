#pragma once

#include <algorithm>
#include <cctype>
#include <cstddef>
#include <map>
#include <set>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include <verbsim/core/detail/parse.hpp>
#include <verbsim/core/detail/take_until.hpp>
#include <verbsim/profile/detail/parameters.hpp>

namespace verbsim::detail {

// Picks the fields out of ibv_devinfo's output, however it was quoted, prefixed or cut.

struct DevinfoField {
  std::string value;
  std::size_t line = 0;
  std::string below{};  // The lines of flags that follow it.
  bool is_last = false;
  bool may_be_cut = false;  // The text ends within it.
};

using DevinfoFields = std::map<std::string, DevinfoField, std::less<>>;

struct DevinfoDevice {
  DevinfoFields fields;
  std::vector<DevinfoFields> ports;

  [[nodiscard]] std::string_view name() const {
    const auto found = fields.find("hca_id");
    return found != fields.end() ? std::string_view{found->second.value} : "";
  }
};

class DevinfoReader {
 public:
  /// Throws std::invalid_argument if there is no such output in the text.
  static std::vector<DevinfoDevice> read(std::string_view saved) {
    // In UTF-16, as PowerShell saves it, every other byte is zero.
    std::string bytes{saved};
    std::erase(bytes, '\0');
    std::string_view text = bytes;
    DevinfoReader reader;
    const bool ends_whole = text.ends_with('\n') || text.ends_with('\r');
    const char newline = text.find('\n') != std::string_view::npos ? '\n' : '\r';
    for (std::size_t number = 1; !text.empty(); ++number) {
      reader.read_line(plain(take_until(text, newline)), number);
      if (!text.empty() || reader.latest_ == nullptr) continue;
      reader.latest_->is_last = true;
      reader.latest_->may_be_cut =
          reader.latest_->value.empty() || (!ends_whole && reader.latest_->line == number);
    }
    std::erase_if(reader.devices_, [](const DevinfoDevice& device) {
      return !device.fields.contains("hca_id") && !device.fields.contains("vendor_id") &&
             !device.fields.contains("max_qp");
    });
    if (reader.devices_.empty()) {
      throw std::invalid_argument(
          "there is no output of ibv_devinfo in it, such as a line 'hca_id: mlx5_0'");
    }
    return std::move(reader.devices_);
  }

 private:
  DevinfoReader() {
    const Profile any{};
    each_parameter(any, [&](const ParameterKey& key, const auto& /*parameter*/) {
      if (!key.label.empty()) labels_.insert(key.label);
    });
  }

  /// Without colours, and with spaces for tabs and for the no-break spaces of web pages.
  static std::string plain(std::string_view line) {
    std::string result;
    while (!line.empty()) {
      std::size_t taken = 1;
      if (line.starts_with("\x1b[")) {
        taken = std::min(line.find_first_not_of("0123456789;", 2), line.size() - 1) + 1;
      } else if (line.starts_with("\u00a0") || line.starts_with('\xa0')) {
        taken = line.starts_with('\xa0') ? 1 : 2;
        result += ' ';
      } else {
        result += std::isspace(static_cast<unsigned char>(line.front())) != 0 ? ' ' : line.front();
      }
      line.remove_prefix(taken);
    }
    return result;
  }

  /// The words that end at a colon, back to any quoting or prefix. So a sentence is no label.
  static std::string label_before(std::string_view line, std::size_t colon) {
    std::string label;
    std::string word;
    for (std::size_t end = colon; end > 0; --end) {
      const auto letter = static_cast<unsigned char>(line[end - 1]);
      if (letter != ' ' && letter != '_' && std::isalnum(letter) == 0) break;
      word += static_cast<char>(std::tolower(letter));
    }
    std::ranges::reverse(word);
    std::istringstream words{word};
    // A number is a prefix's, such as the end of a time.
    while (words >> word) {
      if (!label.empty()) label += '_';
      label += word;
      if (std::isdigit(static_cast<unsigned char>(word.front())) != 0) label.clear();
    }
    return label;
  }

  void read_line(const std::string& line, std::size_t number) {
    if (line.find("ibv_devinfo") != std::string::npos) return;
    for (std::size_t colon = line.find(':'); colon != std::string::npos;
         colon = line.find(':', colon + 1)) {
      std::string label = label_before(line, colon);
      if (label.size() > 64) return;
      if (!labels_.contains(label) && !label.ends_with("caps")) continue;
      std::string_view value = trimmed(std::string_view{line}.substr(colon + 1));
      // A closing code fence may share the last line.
      value = trimmed(value.substr(0, value.find('`')));
      add(std::move(label), {std::string{value}, number});
      return;
    }
    const std::string words = folded(line);
    if (words.find("timestampmasknotsupported") != std::string::npos) {
      add("completion_timestamp_mask", {"0", number});
    } else if (words.find("coreclocknotsupported") != std::string::npos) {
      add("hca_core_clock", {"0", number});
    } else if (words.find("gid[") != std::string::npos && !devices_.empty() &&
               !devices_.back().ports.empty()) {
      devices_.back().ports.back()["gids"].below += words;
    } else if (latest_ != nullptr) {
      latest_->below += words + ' ';
    }
  }

  /// Later fields of one name belong to sections, as max_sge does to tag matching.
  void add(std::string label, DevinfoField field) {
    if (devices_.empty() || label == "hca_id") devices_.emplace_back();
    DevinfoDevice& device = devices_.back();
    if (label == "port") device.ports.emplace_back();
    DevinfoFields& fields = device.ports.empty() ? device.fields : device.ports.back();
    const auto [entry, is_new] = fields.emplace(std::move(label), std::move(field));
    latest_ = is_new ? &entry->second : nullptr;
  }

  std::set<std::string_view, std::less<>> labels_{"hca_id",   "transport",           "fw_ver",
                                                  "board_id", "device_cap_flags_ex", "port",
                                                  "state",    "link_layer"};
  std::vector<DevinfoDevice> devices_;
  DevinfoField* latest_ = nullptr;
};

}  // namespace verbsim::detail
