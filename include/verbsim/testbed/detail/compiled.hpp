#pragma once

// All that verbsim::compiled holds. Exactly one source file of that library includes this.

#include <verbsim/fabric/detail/fabric_impl.hpp>
#include <verbsim/inject/detail/injector_impl.hpp>
#include <verbsim/testbed/detail/explore_impl.hpp>
#include <verbsim/testbed/detail/testbed_impl.hpp>
