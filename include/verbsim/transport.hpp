#pragma once

// Tagged messaging over the wrapper, and the recovery pieces that it is made of. Each piece has a
// header of its own and works without Endpoint. Messages are copied through registered buffers:
// this layer is built to be right under failure, not to be fast.

#include <verbsim/transport/backoff.hpp>
#include <verbsim/transport/credits.hpp>
#include <verbsim/transport/descriptor_pool.hpp>
#include <verbsim/transport/duplicate_filter.hpp>
#include <verbsim/transport/endpoint.hpp>
#include <verbsim/transport/journal.hpp>
#include <verbsim/transport/memlock_fit.hpp>
#include <verbsim/transport/negotiation.hpp>
#include <verbsim/transport/options.hpp>
#include <verbsim/transport/side_channel.hpp>
#include <verbsim/transport/sizes.hpp>
