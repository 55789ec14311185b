#pragma once

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>
#include <verbsim/testbed/detail/failed_assertions.hpp>

namespace verbsim::detail {

inline std::vector<std::string> gtest_failures() {
  std::vector<std::string> failures;
  const ::testing::TestInfo* test = ::testing::UnitTest::GetInstance()->current_test_info();
  for (int i = 0; test != nullptr && i < test->result()->total_part_count(); ++i) {
    const ::testing::TestPartResult& part = test->result()->GetTestPartResult(i);
    if (!part.failed()) continue;
    failures.push_back(part.file_name() != nullptr
                           ? fmt::format("{}:{}", part.file_name(), part.line_number())
                           : "");
  }
  return failures;
}

inline const bool hears_gtest = FailedAssertions::listen_to(gtest_failures);

}  // namespace verbsim::detail
