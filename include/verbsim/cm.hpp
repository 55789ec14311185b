#pragma once

// rdma_cm for the typed wrapper, on any Backend. Its calls block, and it needs librdmacm.

#include <verbsim/cm/connection.hpp>
#include <verbsim/cm/listener.hpp>
#include <verbsim/cm/options.hpp>
