#pragma once

// GoogleTest fixtures, predicates and matchers, in the namespace verbsim::gtest. It needs no Boost.

#include <verbsim/gtest/assertions.hpp>
#include <verbsim/gtest/fixtures.hpp>
#include <verbsim/gtest/matchers.hpp>
