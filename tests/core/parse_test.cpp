#include <verbsim/core/detail/parse.hpp>

#include <verbsim/core/detail/printable.hpp>

#include "support.hpp"

BOOST_AUTO_TEST_SUITE(parsing)
using namespace support;

BOOST_AUTO_TEST_CASE(sizes_may_be_typed_in_many_ways) {
  for (const char* text : {"64KiB", "64 KiB", "64k", " 64 kb ", "65536", "0.0625MiB", "65536 B"}) {
    BOOST_TEST(detail::parse_size(text) == 65536U, text);
  }
  for (const char* text : {"", "KiB", "-1", "1.5", "64 furlongs", "1e30", "nan", "1,024"}) {
    BOOST_CHECK_THROW(detail::parse_size(text), std::invalid_argument);
  }
}

BOOST_AUTO_TEST_CASE(times_need_a_unit) {
  BOOST_TEST((detail::parse_duration("1.5 s") == 1500ms));
  BOOST_TEST((detail::parse_duration("250US") == 250us));
  BOOST_TEST((detail::parse_duration("0") == 0s));
  BOOST_CHECK_THROW(detail::parse_duration("5"), std::invalid_argument);
  BOOST_CHECK_THROW(detail::parse_duration("1e12 s"), std::invalid_argument);
}

BOOST_AUTO_TEST_CASE(names_match_in_any_case_and_a_slip_gets_a_suggestion) {
  BOOST_TEST(detail::parse_kind("Retry_Exceeded") == Kind::retry_exceeded);
  BOOST_TEST(profile_named("ConnectX 6").name == "connectx-6");
  BOOST_CHECK_EXCEPTION(detail::parse_kind("memlok"), std::invalid_argument, [](const auto& error) {
    return mentions(error.what(), "did you mean 'memlock'");
  });
}

BOOST_AUTO_TEST_CASE(printable_text_keeps_words_and_disarms_controls) {
  BOOST_TEST(detail::printable("naïve \"q\" \\ <b>") == "naïve \"q\" \\ <b>");
  BOOST_TEST(detail::printable("64\u00a0KiB") == "64\u00a0KiB");
  BOOST_TEST(detail::printable("a\x1b[2J\n\xff") == "a\\x1b[2J\\n\\xff");
}

BOOST_AUTO_TEST_SUITE_END()
