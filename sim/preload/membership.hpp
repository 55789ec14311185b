// This process's entry in the process_table.
#pragma once

#include <cstdint>
#include <string>

#include "exec/process_table.hpp"

namespace verbsim::preload {

/// Null unless the run is under --check.
exec::ProcessTable* process_table();

/// Enters this process if need be. Null with no process_table, or with a full one.
exec::Member* own_member();

std::uint32_t index_of(const exec::Member& member);

/// This process waits for a client, or has had one.
void note_listening();
void note_visitor();

/// From now on it notes where it crashes, unless the program handles that itself.
void watch_for_crashes();

/// As in "@3fa1". It tells processes of one program apart, by what stays the same from run to run:
/// their arguments, and which fork they came from.
std::string own_tag();

/// Like the tag, but it leaves out the arguments' text, which may name a temporary file.
std::uint64_t stable_identity();

}  // namespace verbsim::preload
