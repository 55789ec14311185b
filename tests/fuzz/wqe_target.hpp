// Arbitrary bytes in a program's send ring and SRQ.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "fuzz/text_targets.hpp"
#include "mlx5/ring_program.hpp"

namespace fuzz {

/// A segment that ends in this byte gets the region's key and address, which cannot be guessed.
inline void aim_at_the_region(const support::RingProgram& program, std::span<std::byte> segment) {
  const std::uint64_t address = program.region.remote().address;
  const std::uint32_t key = program.region.remote().key;
  if (segment.back() == std::byte{'L'}) {
    const auto given = mlx5::load<mlx5_wqe_data_seg>(segment);
    const mlx5_wqe_data_seg aimed{given.byte_count, htobe32(key),
                                  htobe64(address + be32toh(given.lkey))};
    std::memcpy(segment.data(), &aimed, sizeof aimed);
  } else if (segment.back() == std::byte{'R'}) {
    const auto given = mlx5::load<mlx5_wqe_raddr_seg>(segment);
    const mlx5_wqe_raddr_seg aimed{htobe64(address + be64toh(given.raddr)), htobe32(key), 0};
    std::memcpy(segment.data(), &aimed, sizeof aimed);
  }
}

/// Each record is a count of segments, and those segments. The count's top bits say whether they
/// are a receive, and whether a send keeps its own QP number and index.
inline void wqes(std::string_view text) {
  using support::RingProgram;
  RingProgram program;
  std::size_t blocks = 0;
  while (!text.empty()) {
    const auto head = static_cast<unsigned char>(text.front());
    std::vector<std::byte> wqe((head % 64U + 1) * mlx5::segment_size);
    const std::size_t size = std::min(wqe.size(), text.size() - 1);
    std::memcpy(wqe.data(), text.data() + 1, size);
    text.remove_prefix(1 + size);
    for (std::size_t at = 0; at < wqe.size(); at += mlx5::segment_size)
      aim_at_the_region(program, std::span{wqe}.subspan(at, mlx5::segment_size));
    blocks += (wqe.size() + 63) / 64;
    if ((head & 0x80U) != 0) {
      std::memcpy(program.receive_wqe(program.receives_posted++ % 8U), wqe.data(),
                  std::min<std::size_t>(wqe.size(), program.receives.stride));
      *program.receives.dbrec = htobe32(program.receives_posted);
      continue;
    }
    if ((head & 0x40U) == 0) {
      const mlx5_wqe_ctrl_seg own =
          program.control(static_cast<std::uint8_t>(wqe[3]), static_cast<std::uint8_t>(wqe[7]));
      std::memcpy(wqe.data(), &own, 8);
    }
    program.post_bytes(wqe);
    program.run();
    while (program.next_cqe()) require(program.consumed <= blocks, "there are more CQEs than WQEs");
  }
  const std::span memory{program.memory};
  const auto is_zero = [](std::byte byte) { return byte == std::byte{}; };
  require(std::ranges::all_of(memory.first(RingProgram::guard), is_zero) &&
              std::ranges::all_of(memory.last(RingProgram::guard), is_zero),
          "memory outside the region was written");
}

}  // namespace fuzz
