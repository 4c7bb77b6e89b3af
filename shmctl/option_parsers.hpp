// Options that several commands have.
#pragma once

#include <CLI/CLI.hpp>

#include "commands.hpp"

namespace shmctl {

template <class Target>
CLI::Option* add_size(CLI::App& command, const std::string& name, Target& target, const std::string& help) {
  const auto read = [&target, name](const std::string& typed) {
    try {
      target = shmbroker::parse_size(typed);
    } catch (const shmbroker::Error& error) {
      throw CLI::ValidationError(name, error.what());
    }
    if (target == 0U) throw CLI::ValidationError(name, "the size is 0; give 1 byte or more");
  };
  return command.add_option_function<std::string>(name, read, help)->type_name("SIZE");
}

inline void add_owner(CLI::App& command, shmbroker::SessionOptions& options) {
  command.add_option("--owner", options.owner, "Whose session it is. Default: yours")->type_name("USER");
}

}  // namespace shmctl
