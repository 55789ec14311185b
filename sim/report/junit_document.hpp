#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <vector>
#include "report/markup.hpp"

namespace verbsim::detail {

struct JunitCase {
  std::string group;
  std::string name;
  double seconds = 0;
  bool failed = false;
  bool skipped = false;
  std::string why{};
  std::string output{};
};

inline std::string junit_document(const std::vector<JunitCase>& cases) {
  std::string body;
  double seconds = 0;
  for (const JunitCase& one : cases) {
    seconds += one.seconds;
    body += fmt::format("    <testcase classname=\"{}\" name=\"{}\" time=\"{:.3f}\">\n",
                        markup_text(one.group), markup_text(one.name), one.seconds);
    if (one.failed || one.skipped) {
      // GitLab shows only the element's text, and Jenkins its attribute.
      body +=
          fmt::format("      <{0} message=\"{1}\">{2}</{0}>\n", one.failed ? "failure" : "skipped",
                      markup_text(one.why), markup_lines(one.why));
    }
    body += fmt::format("      <system-out>{}</system-out>\n    </testcase>\n",
                        markup_lines(one.output));
  }
  const std::string totals = fmt::format(
      R"(name="verbsim" tests="{}" failures="{}" errors="0" skipped="{}" time="{:.3f}")",
      cases.size(), std::ranges::count_if(cases, &JunitCase::failed),
      std::ranges::count_if(cases, &JunitCase::skipped), seconds);
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n  <testsuite {0}>\n{1}  "
      "</testsuite>\n</testsuites>\n",
      totals, body);
}

}  // namespace verbsim::detail
