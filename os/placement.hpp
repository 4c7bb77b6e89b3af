// Where the pages of a shared mapping lie. Each call throws std::system_error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace shmbroker::os {

/// The policy stays with the file, so it holds for pages that any process commits later. But for huge pages
/// of the pool it holds only for those that are committed through this very mapping.
void bind_to_node(std::span<std::byte> range, std::uint32_t numa_node);
/// Where a page lies. One that is missing is committed through this mapping first.
std::uint32_t node_of(const std::byte* page);
/// Turns the committed pages of whole, aligned 2 MiB extents into huge ones.
void collapse(std::span<std::byte> range);
/// Keeps the pages out of swap for as long as this mapping lasts.
void lock_pages(std::span<std::byte> range);

/// Where the calling thread runs just now.
std::optional<std::uint32_t> current_numa_node() noexcept;

}  // namespace shmbroker::os
