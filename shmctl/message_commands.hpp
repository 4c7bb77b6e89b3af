// The command lines of the commands that move messages.
#pragma once

#include "option_parsers.hpp"

namespace shmctl {

struct MessageArguments {
  TransferArguments transfer;
  BridgeArguments bridge;
  TapArguments tap;
  RecordArguments record;
  ReplayArguments replay;
  RateArguments rate;
};

void add_message_commands(CLI::App& app, MessageArguments& arguments, int& status);

}  // namespace shmctl
