// What the programs of this example agree on.
#pragma once

#include <cstdint>
#include <cstring>
#include <iostream>
#include <span>

#include <shmbroker/shmbroker.hpp>

namespace run {

constexpr const char* session_name = "daq";
constexpr std::uint64_t cards = 2;
constexpr std::uint64_t events_per_run = 2000;

/// The start of what one card has of an event. Each run counts its events from 0.
struct Fragment {
  std::uint64_t run = 0;
  std::uint64_t event = 0;
  std::uint64_t charge = 0;
};

struct Calibration {
  std::uint64_t gain = 0;
};

struct Energy {
  std::uint64_t run = 0;
  std::uint64_t event = 0;
  std::uint64_t energy = 0;
};

template <class T>
T read(std::span<const std::byte> bytes) {
  if (bytes.size() < sizeof(T)) throw std::runtime_error("a message is too short");
  T value;
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

template <class T>
shmbroker::Message filled(shmbroker::Message message, const T& value) {
  std::memcpy(message.writable().data(), &value, sizeof value);
  return message;
}

/// The exit status of a program that does `work`.
template <class Work>
int guarded(const char* program, Work work) try {
  shmbroker::Session session = shmbroker::Session::open(session_name);
  work(session);
  return 0;
} catch (const std::exception& error) {
  std::cerr << program << ": " << error.what() << '\n';
  return 1;
}

}  // namespace run
