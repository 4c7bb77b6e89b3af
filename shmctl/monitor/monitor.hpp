// The commands that watch a node. They return the exit status, and throw for a failure.
#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace shmctl {

using Seconds = std::chrono::duration<double>;

struct WatchArguments {
  std::optional<std::string> session;  // without it, all that the caller may see
  std::optional<std::string> owner;
  Seconds interval{1};
  std::optional<unsigned> count;
};
int top(const WatchArguments& arguments);
int graph(const WatchArguments& arguments);

int metrics(const std::string& file);
int doctor(bool json);

}  // namespace shmctl
