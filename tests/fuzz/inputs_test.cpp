// The fuzzer's seeds, and the inputs that it has found fault with.
#include "fuzz/targets.hpp"

#include <boost/test/unit_test.hpp>
#include <filesystem>
#include <verbsim/scenario/detail/toml_file.hpp>

BOOST_AUTO_TEST_SUITE(fuzz_inputs)

BOOST_AUTO_TEST_CASE(are_all_handled) {
  namespace fs = std::filesystem;
  for (const std::string_view target : fuzz::target_names) {
    const fs::path folder = fs::path{VERBSIM_FUZZ_INPUTS} / target;
    BOOST_TEST(!fs::is_empty(folder));
    for (const auto& entry : fs::directory_iterator{folder}) {
      const fs::path& file = entry.path();
      BOOST_TEST_INFO(file.string());
      BOOST_CHECK_NO_THROW(fuzz::try_input(target, verbsim::detail::read_file(file, verbsim::MiB)));
    }
  }
}

BOOST_AUTO_TEST_CASE(an_answer_to_an_unreliable_qp_is_dropped) {
  fuzz::Victim victim;
  victim.take({.operation = fuzz::Operation::nak_access,
               .transport = fuzz::Transport::uc,
               .source = 0,
               .destination_qp = 1});
  BOOST_CHECK_NO_THROW(victim.check());
  BOOST_TEST(std::ranges::any_of(victim.reasons(), [](const std::string& reason) {
    return reason.ends_with("only reliable QPs take those");
  }));
}

BOOST_AUTO_TEST_SUITE_END()
