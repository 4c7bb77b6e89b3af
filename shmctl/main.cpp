// shmctl's command line. Exit status: 0 done, 1 failed, 2 wrong usage.
#include <CLI/CLI.hpp>
#include <iostream>

#include "commands.hpp"
#include "monitor/command_line.hpp"
#include "transfer.hpp"

namespace shmctl {
namespace {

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

void add_owner(CLI::App& command, shmbroker::SessionOptions& options) {
  command.add_option("--owner", options.owner, "Whose session it is. Default: yours")->type_name("USER");
}

CLI::App& add_transfer(CLI::App& app, const std::string& name, const std::string& help,
                       const std::string& file_help, TransferArguments& arguments) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("SESSION", arguments.session, "The session, which is created if need be")->required();
  command.add_option("CHANNEL", arguments.channel, "The channel")->required();
  command.add_option("FILE", arguments.file, file_help);
  const auto set_link = [&arguments](const std::string& link) {
    arguments.channel_options.link = link == "ring" ? shmbroker::Link::ring : shmbroker::Link::zeromq;
  };
  command
      .add_option_function<std::string>("--link", set_link,
                                        "How handles travel. Default: as the channel has it, else zeromq")
      ->transform(CLI::IsMember({"zeromq", "ring"}, CLI::ignore_case));
  command.add_flag_callback(
      "--broadcast", [&arguments] { arguments.channel_options.pattern = shmbroker::Pattern::broadcast; },
      "Every receiver gets everything. Default: as the channel has it, else a queue");
  command
      .add_option("--senders", arguments.channel_options.senders,
                  "How many senders must finish before the stream ends. Default: 1")
      ->check(CLI::Range(1, 1 << 30));
  add_size(command, "--size", arguments.session_options.size,
           "The session's size. Default: as it is, else your quota");
  add_owner(command, arguments.session_options);
  return command;
}

void add_tap(CLI::App& app, TapArguments& arguments, int& status) {
  CLI::App& command = *app.add_subcommand("tap", "Look at a live broadcast, without holding it back");
  command.add_option("SESSION", arguments.source.session, "The session")->required();
  command.add_option("CHANNEL", arguments.source.channel, "The channel")->required();
  command
      .add_option("--count", arguments.count,
                  "Stop after this many messages. Default: at the end of the stream")
      ->check(CLI::Range(std::int64_t{1}, INT64_MAX));
  CLI::Option* bytes =
      command.add_option("--bytes", arguments.bytes, "Show this many bytes of each. Default: 16")
          ->check(CLI::Range(0, 1 << 20));
  CLI::Option* json = command.add_flag("--json", arguments.json, "Print a line of JSON for each");
  command.add_flag("--raw", arguments.raw, "Write the payloads as they are")->excludes(json)->excludes(bytes);
  add_owner(command, arguments.source.session_options);
  command.callback([&] { status = tap(arguments); });
}

void add_memory_options(CLI::App& command, shmbroker::SessionOptions& options) {
  using shmbroker::HugePages;
  command.add_flag_callback(
      "--prefault", [&options] { options.prefault = true; }, "Commit all its pages now, and keep them");
  command.add_flag_callback(
      "--lock", [&options] { options.lock = true; }, "Have its users keep it out of swap");
  const auto set_huge_pages = [&options](const std::string& kind) {
    if (kind != "any" && kind != "pool" && kind != "transparent")
      throw CLI::ValidationError("--huge-pages", shmbroker::quote(kind) + " is not any, pool or transparent");
    options.huge_pages =
        kind == "any" ? HugePages::any : (kind == "pool" ? HugePages::pool : HugePages::transparent);
  };
  command.add_flag("--huge-pages{any}")
      ->description("Use pages of 2 MiB; =pool or =transparent insists on one kind")
      ->each(set_huge_pages);
  command
      .add_option_function<std::vector<std::uint32_t>>(
          "--numa", [&options](const auto& nodes) { options.numa_nodes = nodes; },
          "One segment on each of these NUMA nodes, with commas between")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("NODES");
}

int dispatch(int argc, char** argv) {
  CLI::App app("Moves files through shared memory, and looks after shmbroker's sessions.", "shmctl");
  app.footer(
      "The daemon is at $SHMBROKER_SOCKET, else /run/shmbroker/control.\nA SIZE reads like 4096, 4M or "
      "1.5GiB; every unit is a power of 1024.");
  app.set_version_flag("--version", "shmctl " + std::string(shmbroker::version()));
  app.require_subcommand(0, 1);
  int status = 0;

  RunArguments running;
  CLI::App& run_command = *app.add_subcommand("run", "Run a command with a private daemon that ends with it");
  run_command.add_option("--config", running.config, "The daemon's configuration")->type_name("FILE");
  run_command.footer("Usage: shmctl run [--config FILE] -- COMMAND...\nThe exit status is the command's.");
  // The command's words stay as they are: CLI11 would split one that looks like a list.
  std::vector<std::string> words(argv + 1, argv + argc);
  if (!words.empty() && words.front() == "run") {
    auto start = words.begin() + 1;
    while (start != words.end() && *start != "--" && (start->starts_with('-') || start[-1] == "--config"))
      ++start;
    running.command.assign(start != words.end() && *start == "--" ? start + 1 : start, words.end());
    words.erase(start, words.end());
  }
  run_command.callback([&] {
    if (running.command.empty())
      throw CLI::ValidationError("run", "there is no command; write: shmctl run -- COMMAND...");
    status = run(running);
  });

  TransferArguments transfer;
  CLI::App& send_command =
      add_transfer(app, "send", "Send a file, and end when receivers have taken all of it",
                   "Default: standard input", transfer);
  add_size(send_command, "--chunk", transfer.chunk, "The size of each message. Default: 4MiB");
  send_command
      .add_option("--memory-timeout", transfer.memory_timeout,
                  "Fail if others keep the session full for this many seconds. Default: 5")
      ->check(CLI::NonNegativeNumber);
  send_command.add_option("--receivers", transfer.receivers, "How many receivers to wait for. Default: 1")
      ->check(CLI::Range(1, 1 << 14));
  send_command.callback([&] { status = send(transfer); });
  add_transfer(app, "recv", "Receive a file. It appears only once it is whole", "Default: standard output",
               transfer)
      .callback([&] { status = recv(transfer); });

  TapArguments tapping;
  add_tap(app, tapping, status);

  SessionArguments target;
  CLI::App& list_command = *app.add_subcommand("list", "List the sessions");
  list_command.add_flag("--json", target.json, "Print JSON");
  list_command.callback([&] { status = list(target); });

  CLI::App& show_command = *app.add_subcommand("show", "Show who holds what in a session, and who waits");
  show_command.add_option("SESSION", target.session, "The session")->required();
  show_command.add_flag("--json", target.json, "Print JSON");
  add_owner(show_command, target.options);
  show_command.callback([&] { status = show(target); });

  CLI::App& create_command = *app.add_subcommand("create", "Create a session that lasts until it is purged");
  create_command.add_option("SESSION", target.session, "Its name")->required();
  add_size(create_command, "--size", target.options.size, "Its size. Default: your quota");
  create_command
      .add_option_function<std::vector<std::string>>(
          "--users", [&](const auto& users) { target.options.users = users; },
          "Other users who may join, with commas between")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->type_name("USERS");
  create_command.add_option("--group", target.options.group, "A group whose members may join")
      ->type_name("GROUP");
  add_memory_options(create_command, target.options);
  create_command
      .add_option("--region", target.region,
                  "Create this region in it; --size and the memory options are then the region's")
      ->type_name("NAME")
      ->needs("--size");
  create_command.callback([&] { status = create(target); });

  CLI::App& purge_command = *app.add_subcommand("purge", "Remove a session and all that is queued in it");
  CLI::Option* named = purge_command.add_option("SESSION", target.session, "The session");
  CLI::Option* force =
      purge_command.add_flag("--force", target.force, "Also if it has clients, whose calls then fail");
  purge_command.add_flag("--stale", target.stale, "Every session with no client that you may purge")
      ->excludes(named)
      ->excludes(force);
  purge_command
      .add_option("--region", target.region, "Only this region of it, once its last message is gone")
      ->type_name("NAME")
      ->needs(named)
      ->excludes(force);
  purge_command.add_flag("--dry-run", target.dry_run, "List what would be removed");
  add_owner(purge_command, target.options);
  purge_command.callback([&] {
    if (!target.stale && named->count() == 0)
      throw CLI::ValidationError("purge", "name a SESSION, or give --stale");
    status = purge(target);
  });

  add_monitor_commands(app, status);

  try {
    std::ranges::reverse(words);
    app.parse(words);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return 2;
  }
  if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output; is the disk full?");
  return status;
}

}  // namespace
}  // namespace shmctl

int main(int argc, char** argv) try {
  return shmctl::dispatch(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "shmctl: " << error.what() << '\n';
  shmctl::obey_signal();
  return 1;
}
