#pragma once

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include <verbsim/core/detail/parse.hpp>
#include <verbsim/core/detail/spelling.hpp>
#include <verbsim/profile/detail/behaviour.hpp>

// Reads TOML strictly: every key must be known, and every complaint has a line.
namespace verbsim::detail {

class BadLine : public std::runtime_error {
 public:
  BadLine(const toml::source_region& where, const std::string& cause)
      : std::runtime_error(cause), line_(std::max<std::uint32_t>(where.begin.line, 1)) {}

  [[nodiscard]] std::uint32_t line() const { return line_; }

 private:
  std::uint32_t line_;
};

/// Quoted or not, a value means the same, so parsers see only text.
inline std::string text_of(const toml::node& node) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* number = node.as_integer()) return fmt::to_string(number->get());
  if (const auto* number = node.as_floating_point()) return fmt::to_string(number->get());
  if (const auto* flag = node.as_boolean()) return fmt::to_string(flag->get());
  throw std::invalid_argument("it must be a single string, number or boolean");
}

inline std::string parse_reason(std::string_view text) {
  if (text == "true" || text == "false" || trimmed(text).empty())
    reject(text, "a reason why a real device cannot run it");
  return std::string{text};
}

inline std::uint32_t parse_mtu(std::string_view text) {
  constexpr std::string_view prefix = "ibvmtu";
  const std::string word = folded(text);
  const auto bytes = static_cast<std::uint32_t>(parse_size(
      word.starts_with(prefix) ? std::string_view{word}.substr(prefix.size()) : text, GiB));
  if (mtu_bytes(mtu_of(bytes)) != bytes) reject(text, "256, 512, 1024, 2048 or 4096");
  return bytes;
}

/// The elements of a non-empty array, or the node itself.
inline std::vector<const toml::node*> one_or_more(const toml::node& node) {
  const toml::array* list = node.as_array();
  if (list == nullptr) return {&node};
  if (list->empty()) throw std::invalid_argument("the list is empty");
  std::vector<const toml::node*> nodes;
  for (const toml::node& element : *list) nodes.push_back(&element);
  return nodes;
}

/// What to do with one key's value. It may throw std::invalid_argument.
struct Field {
  std::string_view name;
  std::function<void(const toml::node&)> read;
};

template <class Read>
Field scalar(std::string_view name, Read read) {
  return {name, [read = std::move(read)](const toml::node& node) { read(text_of(node)); }};
}

/// Fields are read in the order given, whatever the file's, so one may depend on an earlier one.
inline void read_table(const toml::node& node, std::string_view title,
                       const std::vector<Field>& fields) {
  const toml::table* table = node.as_table();
  if (table == nullptr) throw BadLine{node.source(), fmt::format("{} must be a table", title)};
  std::vector<std::string_view> names;
  names.reserve(fields.size());
  for (const Field& field : fields) names.push_back(field.name);
  std::vector<const toml::node*> values(fields.size());
  for (const auto& [key, value] : *table) {
    try {
      const std::size_t index = choose("key", key.str(), names);
      if (std::exchange(values[index], &value) != nullptr) {
        throw std::invalid_argument(fmt::format("'{}' is given twice", names[index]));
      }
    } catch (const std::invalid_argument& complaint) {
      throw BadLine{key.source(), fmt::format("in {}: {}", title, complaint.what())};
    }
  }
  for (std::size_t i = 0; i < fields.size(); ++i) {
    try {
      if (values[i] != nullptr) fields[i].read(*values[i]);
    } catch (const std::invalid_argument& complaint) {
      throw BadLine{values[i]->source(), fmt::format("{}: {}", names[i], complaint.what())};
    }
  }
}

}  // namespace verbsim::detail
