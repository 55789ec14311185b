#pragma once

#include <dwarf.h>
#include <elfutils/libdwfl.h>

#include <boost/core/demangle.hpp>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <range/v3/view/reverse.hpp>
#include <string>
#include <utility>
#include <vector>

namespace verbsim::exploring {

/// What is not known is empty, or 0.
struct SourceFrame {
  std::string function{};  // With its parameters, if it is C++.
  std::string file{};
  int line = 0;
};

/// The symbols and DWARF of one program or library.
class DebugInfo {
 public:
  explicit DebugInfo(const std::string& path)
      : module_(dwfl_report_elf(session_.get(), path.c_str(), path.c_str(), -1, 0, true)) {
    dwfl_report_end(session_.get(), nullptr, nullptr);
  }

  /// The innermost function first, and then those that it was inlined into. Never empty.
  [[nodiscard]] std::vector<SourceFrame> frames_at(std::uint64_t address) const {
    // clang writes no .debug_aranges, without which libdw cannot look a unit up by address.
    Dwarf_Addr bias = 0;
    for (Dwarf_Die* unit = nullptr; (unit = dwfl_module_nextcu(module_, unit, &bias)) != nullptr;) {
      if (dwarf_haspc(unit, address - bias) == 1)
        return frames_in(*unit, address - bias, symbol_at(address));
    }
    return {{symbol_at(address)}};
  }

 private:
  static constexpr Dwfl_Callbacks callbacks{dwfl_build_id_find_elf, dwfl_standard_find_debuginfo,
                                            dwfl_offline_section_address, nullptr};

  static std::string text_of(const char* text) { return text != nullptr ? text : ""; }

  static std::string demangled(const std::string& name) {
    return name.starts_with("_Z") ? boost::core::demangle(name.c_str()) : name;
  }

  static std::string string_in(Dwarf_Die& die, unsigned name) {
    Dwarf_Attribute attribute{};
    return text_of(dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute)));
  }

  static Dwarf_Word number_in(Dwarf_Die& die, unsigned name) {
    Dwarf_Attribute attribute{};
    Dwarf_Word value = 0;
    dwarf_formudata(dwarf_attr(&die, name, &attribute), &value);
    return value;
  }

  [[nodiscard]] std::string symbol_at(std::uint64_t address) const {
    GElf_Off offset = 0;
    GElf_Sym symbol{};
    const char* name =
        dwfl_module_addrinfo(module_, address, &offset, &symbol, nullptr, nullptr, nullptr);
    return offset < symbol.st_size ? demangled(text_of(name)) : "";
  }

  /// Outermost first. dwarf_getscopes would miss those that are nested in a namespace or a class.
  // NOLINTNEXTLINE(misc-no-recursion)
  static bool find_functions(Dwarf_Die parent, Dwarf_Addr address, std::vector<Dwarf_Die>& found) {
    Dwarf_Die child{};
    for (int end = dwarf_child(&parent, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
      const int tag = dwarf_tag(&child);
      const bool covers = dwarf_haspc(&child, address) == 1;
      if (covers && (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine))
        found.push_back(child);
      if (find_functions(child, address, found) || covers) return true;
    }
    return false;
  }

  static std::vector<SourceFrame> frames_in(Dwarf_Die unit, Dwarf_Addr address,
                                            const std::string& symbol) {
    const auto whole_path = [&](const char* file) {
      return file != nullptr
                 ? (std::filesystem::path{string_in(unit, DW_AT_comp_dir)} / file).string()
                 : "";
    };
    Dwarf_Line* line = dwarf_getsrc_die(&unit, address);
    SourceFrame frame{symbol, whole_path(dwarf_linesrc(line, nullptr, nullptr))};
    dwarf_lineno(line, &frame.line);
    Dwarf_Files* files = nullptr;
    dwarf_getsrcfiles(&unit, &files, nullptr);
    std::vector<Dwarf_Die> functions;
    if (!find_functions(unit, address, functions) || functions.empty()) return {frame};
    std::vector<SourceFrame> frames;
    for (Dwarf_Die& function : functions | ranges::views::reverse) {
      frame.function = demangled(string_in(function, DW_AT_linkage_name));
      if (frame.function.empty()) frame.function = string_in(function, DW_AT_name);
      SourceFrame caller{
          {},
          whole_path(dwarf_filesrc(files, number_in(function, DW_AT_call_file), nullptr, nullptr)),
          static_cast<int>(number_in(function, DW_AT_call_line))};
      frames.push_back(std::exchange(frame, std::move(caller)));
    }
    return frames;
  }

  std::unique_ptr<Dwfl, decltype(&dwfl_end)> session_{dwfl_begin(&callbacks), dwfl_end};
  Dwfl_Module* module_;  // Null if the file cannot be read, which libdw takes as an empty module.
};

}  // namespace verbsim::exploring
