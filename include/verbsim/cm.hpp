#pragma once

// rdma_cm for the typed wrapper, on any Backend. It needs librdmacm.

#include <verbsim/cm/connection.hpp>
#include <verbsim/cm/listener.hpp>
#include <verbsim/cm/options.hpp>
#include <verbsim/cm/pending_connection.hpp>
#include <verbsim/verbs/wait_set.hpp>
