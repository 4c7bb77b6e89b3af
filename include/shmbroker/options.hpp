// Option structs only ever grow at the end. Inline wrappers pass their size to the library, so that a program
// built against an older header keeps working.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <shmbroker/result.hpp>

namespace shmbroker {

enum class Pattern {
  queue,  ///< Each message goes to one receiver.
};

/// How handles go from a sender to a receiver. The payload never moves.
enum class Link {
  zeromq,  ///< Over a ZeroMQ IPC socket.
  ring,    ///< Through a ring in shared memory. The fastest.
};

enum class Wait {
  spin,      ///< Never sleeps: the lowest latency, for the price of a core.
  block,     ///< Sleeps at once.
  adaptive,  ///< Spins for some microseconds while that pays, then sleeps.
};

/// An option that is left out takes the existing channel's value, or else the default.
/// One that differs from the existing channel is an error. `wait` belongs to each endpoint.
struct ChannelOptions {
  std::optional<Pattern> pattern{};       ///< Default: queue.
  std::optional<Link> link{};             ///< Default: zeromq.
  std::optional<std::size_t> capacity{};  ///< Messages queued per sender and receiver. Default: 1024.
  std::optional<Wait> wait{};             ///< Default: adaptive.
  /// How many senders must have come and gone before the stream can end. Default: 1.
  /// The first endpoint that gives a value sets it.
  std::optional<std::size_t> senders{};
  /// How often a message is delivered again when its receiver dies holding it. Default: 0, it is lost.
  /// The first endpoint that gives a value sets it. Above 0, received messages are read-only.
  std::optional<std::size_t> redeliver{};
};

/// `size`, `users` and `group` describe the session: they take effect when it is created, and must match
/// afterwards. The others describe this client.
struct SessionOptions {
  std::optional<std::uint64_t> size{};  ///< A ceiling: only memory in use is committed. Default: the quota.
  std::optional<std::vector<std::string>> users{};  ///< Other users who may join, by name or number.
  std::optional<std::string> group{};               ///< A group whose members may join.
  std::optional<std::string> owner{};               ///< Joins this user's session instead of one's own.
  std::optional<std::string> client_name{};         ///< For shmctl and the log. Default: the program's name.
  std::optional<std::uint64_t> cap{};        ///< The most memory that this client's allocations may occupy.
  std::optional<std::uint64_t> reserve{};    ///< Memory that is set aside for this client's allocations.
  std::optional<std::string> socket{};       ///< Default: $SHMBROKER_SOCKET, else /run/shmbroker/control.
  std::optional<Timeout> connect_timeout{};  ///< How long open() waits for a daemon. Default: 5 s.
};

struct NodeOptions {
  std::optional<std::string> socket{};       ///< Default: $SHMBROKER_SOCKET, else /run/shmbroker/control.
  std::optional<Timeout> connect_timeout{};  ///< How long connect() waits for a daemon. Default: 5 s.
};

}  // namespace shmbroker
