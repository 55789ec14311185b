#pragma once

// Boost.Test fixtures and predicates. Set up Boost.Test as usual, with
// BOOST_TEST_MODULE and its library or its included form, before this header.

#include <verbsim/testing/assertions.hpp>
#include <verbsim/testing/environment.hpp>
#include <verbsim/testing/exploring.hpp>
#include <verbsim/testing/fixtures.hpp>
#include <verbsim/testing/side.hpp>
