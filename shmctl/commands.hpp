// The commands, one file each. They return the exit status, and throw for a failure.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <shmbroker/shmbroker.hpp>

namespace shmctl {

struct RunArguments {
  std::optional<std::string> config;
  std::vector<std::string> command;
  bool serves_fairmq = false;
};
int run(const RunArguments& arguments);

struct TransferArguments {
  std::string session;
  std::string channel;
  std::string file = "-";
  shmbroker::SessionOptions session_options;
  shmbroker::ChannelOptions channel_options;
  std::uint64_t chunk = 0;  // 0 for the default
  double memory_timeout = 5;
  std::size_t receivers = 1;
  std::optional<std::uint64_t> count;  // of messages
};
int send(const TransferArguments& arguments);
int recv(const TransferArguments& arguments);

struct BridgeArguments {
  TransferArguments source;
  std::string target;
  bool keep_going = false;
};
int bridge(const BridgeArguments& arguments);

struct TapArguments {
  TransferArguments source;
  std::size_t bytes = 16;
  bool json = false;
  bool raw = false;
  bool waits = false;
};
int tap(const TapArguments& arguments);

struct RecordArguments {
  TransferArguments source;
  std::vector<std::string> channels;
  std::optional<double> seconds;
  bool lossless = false;
  bool omits_marks = false;
  bool keep_going = false;
};
int record(const RecordArguments& arguments);

struct ReplayArguments {
  TransferArguments target;
  std::vector<std::string> channels;  // empty for all
  std::optional<double> speed = 1;    // empty for no pauses
  std::uint64_t loops = 1;
  std::optional<std::size_t> receivers;
};
int replay(const ReplayArguments& arguments);

struct RateArguments {
  TransferArguments transfer;
  std::uint64_t size = 1 << 20;
  double rate = 0;  // 0 for no limit
  bool same = false;
  bool fill = false;
  std::optional<double> seconds;
  bool json = false;
};
int sampler(const RateArguments& arguments);
int sink(const RateArguments& arguments);

struct SessionArguments {
  std::string session;
  shmbroker::SessionOptions options;
  bool json = false;
  bool force = false;
  bool stale = false;
  bool dry_run = false;
  std::optional<std::string> region;
  std::optional<std::string> retained;  // a channel
};
int list(const SessionArguments& arguments);
int show(const SessionArguments& arguments);
int create(const SessionArguments& arguments);
int purge(const SessionArguments& arguments);

/// A person is waiting, so a missing daemon is reported at once.
inline shmbroker::Node connect_now() {
  return shmbroker::Node::connect({.connect_timeout = std::chrono::seconds(0)});
}

}  // namespace shmctl
