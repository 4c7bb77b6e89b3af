// The command lines of send, recv, bridge and tap.
#pragma once

#include "option_parsers.hpp"

namespace shmctl {

struct MessageArguments {
  TransferArguments transfer;
  BridgeArguments bridge;
  TapArguments tap;
  RateArguments rate;
};

void add_message_commands(CLI::App& app, MessageArguments& arguments, int& status);

}  // namespace shmctl
