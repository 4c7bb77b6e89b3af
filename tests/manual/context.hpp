// What the manual's fragments take as given. They are compiled, and never linked.
#pragma once

#include <poll.h>

#include <array>
#include <iostream>

#include <shmbroker/block_allocator.hpp>
#include <shmbroker/ordered_merge.hpp>
#include <shmbroker/shmbroker.hpp>
#include <shmbroker/timeframe.hpp>

using namespace shmbroker;
using namespace std::chrono_literals;
using timeframe::Frame;

struct Card {
  void refill(std::size_t offset);
};

extern Session session;
extern Sender out, next;
extern Receiver in;
extern Region region;
extern Message header, payload, question;
extern Card card;
extern timeframe::Topology topology;
extern std::size_t offset, size, place;
extern std::uint64_t hint, number, frames;
extern std::uint32_t width, height;
extern int socket_fd;

std::size_t fill(std::span<std::byte> bytes);
void use(std::span<const std::byte> bytes);
Message fit(const Message& request);
void grab(std::span<std::byte> pixels);
void show(std::uint32_t width, std::span<const std::byte> pixels);
void serve(std::uint64_t tag);
void reconstruct(std::uint64_t id, std::span<const std::byte> piece);
