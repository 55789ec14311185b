#pragma once

// Fault rules, and the backend that carries them out over any other. On the simulated fabric
// faults are caused, through packets and links. A real device is made to fail where it can be, and
// the rest is emulated. There, mlx5dv, efadv and DEVX are out of reach.

#include <verbsim/inject/injector.hpp>
#include <verbsim/inject/rule.hpp>
