#include "message_commands.hpp"

namespace shmctl {
namespace {

void add_configuration(CLI::App& command, shmbroker::SessionOptions& options) {
  command.add_option("--mq-config", options.mq_config, "A JSON file of devices and their channels")
      ->type_name("FILE");
  command.add_option("--id", options.id, "Which of those devices this is")->type_name("ID");
  command
      .add_option_function<std::vector<std::string>>(
          "--channel-config", [&options](const auto& strings) { options.channel_config = strings; },
          "A channel, as name=data,type=push,method=bind,address=tcp://*:5555,transport=zeromq; may be "
          "repeated")
      ->allow_extra_args(false)
      ->type_name("STRING");
  const std::vector<std::string> transports{"shmem", "zeromq", "nanomsg", "ofi"};
  const auto set_transport = [&options, transports](const std::string& name) {
    options.transport =
        static_cast<shmbroker::Transport>(std::ranges::find(transports, name) - transports.begin());
  };
  command
      .add_option_function<std::string>("--transport", set_transport,
                                        "For channels that name none. Default: shmem")
      ->transform(CLI::IsMember(transports, CLI::ignore_case));
}

void add_bridge(CLI::App& app, BridgeArguments& arguments, int& status) {
  CLI::App& command = *app.add_subcommand(
      "bridge", "Pass the messages of one channel on to another, such as one to another node");
  command.add_option("SESSION", arguments.source.session, "The session, which is created if need be")
      ->required();
  command.add_option("FROM", arguments.source.channel, "The channel to receive from")->required();
  command.add_option("TO", arguments.target, "The channel to send to")->required();
  command.add_flag("--keep-going", arguments.keep_going,
                   "After the end of a stream, pass that on and wait for the next");
  add_configuration(command, arguments.source.session_options);
  add_owner(command, arguments.source.session_options);
  command.callback([&] { status = bridge(arguments); });
}

CLI::App& add_transfer(CLI::App& app, const std::string& name, const std::string& help,
                       const std::string& file_help, TransferArguments& arguments) {
  CLI::App& command = *app.add_subcommand(name, help);
  command.add_option("SESSION", arguments.session, "The session, which is created if need be")->required();
  command.add_option("CHANNEL", arguments.channel, "The channel")->required();
  if (!file_help.empty()) command.add_option("FILE", arguments.file, file_help);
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
  add_configuration(command, arguments.session_options);
  add_owner(command, arguments.session_options);
  return command;
}

/// CLI::Range lets "nan" through.
CLI::Validator number_within(double least, double most, const std::string& remedy) {
  return {[=](const std::string& typed) {
            double value = 0;
            return CLI::detail::lexical_cast(typed, value) && value >= least && value <= most
                       ? ""
                       : shmbroker::quote(typed) + " is not " + remedy;
          },
          ""};
}

CLI::App& add_measurement(CLI::App& app, const std::string& name, const std::string& help,
                          RateArguments& arguments) {
  CLI::App& command = add_transfer(app, name, help, "", arguments.transfer);
  command.add_option("--count", arguments.transfer.count, "End after this many messages")
      ->check(CLI::Range(std::int64_t{1}, INT64_MAX));
  command.add_option("--seconds", arguments.seconds, "End this long after the first message")
      ->check(number_within(1e-3, 1e9, "a number of seconds, from 0.001"));
  command.add_flag("--json", arguments.json, "Print the whole as JSON, and no line each second");
  return command;
}

void add_sampler_and_sink(CLI::App& app, RateArguments& arguments, int& status) {
  CLI::App& command =
      add_measurement(app, "sampler", "Send numbered messages, and report their rate and the CPU", arguments);
  add_size(command, "--msg-size", arguments.size, "The size of each message. Default: 1MiB");
  command.add_option("--msg-rate", arguments.rate, "Messages a second. Default: 0, as many as possible")
      ->check(number_within(0, 1e12, "a number of messages, from 0"));
  CLI::Option* same =
      command.add_flag("--same-msg", arguments.same, "Send one buffer again and again, and allocate none");
  command.add_flag("--fill", arguments.fill, "Write every byte of each message, not just its number")
      ->excludes(same);
  command
      .add_option("--receivers", arguments.transfer.receivers, "How many receivers to wait for. Default: 1")
      ->check(CLI::Range(1, 1 << 14));
  command.callback([&] { status = sampler(arguments); });
  add_measurement(app, "sink", "Receive and drop messages, and report their rate and the CPU", arguments)
      .callback([&] { status = sink(arguments); });
}

void add_every(CLI::App& command, shmbroker::ChannelOptions& options) {
  command.add_option("--every", options.every, "Take one of so many messages of each sender. Default: 1")
      ->check(CLI::Range(1, 1 << 30));
}

void add_record(CLI::App& app, RecordArguments& arguments, int& status) {
  CLI::App& command =
      *app.add_subcommand("record", "Write what passes on channels to an MCAP file, and take nothing away");
  command.add_option("SESSION", arguments.source.session, "The session, which is created if need be")
      ->required();
  command.add_option("CHANNEL", arguments.channels, "The channels, which may come later")->required();
  command
      .add_option("--out", arguments.source.file, "The recording; an older one gets a number after its name")
      ->type_name("FILE")
      ->required();
  command.add_option("--count", arguments.source.count, "End after this many messages")
      ->check(CLI::Range(std::int64_t{1}, INT64_MAX));
  command.add_option("--seconds", arguments.seconds, "End after this long")
      ->check(number_within(1e-3, 1e9, "a number of seconds, from 0.001"));
  add_every(command, arguments.source.channel_options);
  command.add_flag("--lossless", arguments.lossless, "Hold the senders back, rather than miss messages");
  command.add_flag("--no-marks", arguments.omits_marks, "Leave marks out, so that it never waits for one");
  command.add_flag("--keep-going", arguments.keep_going, "Do not end when the streams of all channels have");
  add_size(command, "--size", arguments.source.session_options.size,
           "The session's size. Default: as it is, else your quota");
  add_owner(command, arguments.source.session_options);
  command.callback([&] { status = record(arguments); });
}

void add_replay(CLI::App& app, ReplayArguments& arguments, int& status) {
  CLI::App& command = *app.add_subcommand("replay", "Send the messages and marks of a recording again");
  command.add_option("SESSION", arguments.target.session, "The session, which is created if need be")
      ->required();
  command.add_option("FILE", arguments.target.file, "The recording")->required();
  const auto set_speed = [&arguments](const std::string& typed) {
    arguments.speed = typed == "max" ? std::nullopt : std::optional(std::stod(typed));
  };
  const CLI::Validator factor =
      number_within(1e-6, 1e12, "a factor above 0, such as 0.5 or 10, or the word max");
  command
      .add_option_function<std::string>("--speed", set_speed,
                                        "A multiple of the recorded pace, or max. Default: 1")
      ->check([factor](const std::string& typed) { return typed == "max" ? "" : factor(typed); })
      ->type_name("X");
  command.add_option("--loop", arguments.loops, "Play it this many times. Default: 1")
      ->check(CLI::Range(std::int64_t{1}, INT64_MAX));
  command.add_option("--channel", arguments.channels, "Only this channel; may be repeated")
      ->allow_extra_args(false)
      ->type_name("NAME");
  command.add_option("--receivers", arguments.receivers, "How many receivers each channel waits for")
      ->check(CLI::Range(0, 1 << 14));
  add_size(command, "--size", arguments.target.session_options.size,
           "The session's size. Default: as it is, else your quota");
  add_owner(command, arguments.target.session_options);
  command.callback([&] { status = replay(arguments); });
}

void add_tap(CLI::App& app, TapArguments& arguments, int& status) {
  CLI::App& command = *app.add_subcommand("tap", "Look at a live channel, without holding it back");
  command.add_option("SESSION", arguments.source.session, "The session")->required();
  command.add_option("CHANNEL", arguments.source.channel, "The channel")->required();
  command
      .add_option("--count", arguments.source.count,
                  "Stop after this many messages. Default: at the end of the stream")
      ->check(CLI::Range(std::int64_t{1}, INT64_MAX));
  CLI::Option* bytes =
      command.add_option("--bytes", arguments.bytes, "Show this many bytes of each. Default: 16")
          ->check(CLI::Range(0, 1 << 20));
  CLI::Option* json = command.add_flag("--json", arguments.json, "Print a line of JSON for each");
  command.add_flag("--raw", arguments.raw, "Write the payloads as they are")->excludes(json)->excludes(bytes);
  command.add_flag("--await-channel", arguments.waits, "Wait for a channel that does not exist yet");
  add_every(command, arguments.source.channel_options);
  add_owner(command, arguments.source.session_options);
  command.callback([&] { status = tap(arguments); });
}

}  // namespace

void add_message_commands(CLI::App& app, MessageArguments& arguments, int& status) {
  auto& transfer = arguments.transfer;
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
  CLI::App& recv_command = add_transfer(app, "recv", "Receive a file. It appears only once it is whole",
                                        "Default: standard output", transfer);
  recv_command
      .add_option("--count", transfer.count, "End after this many messages, as for a peer that marks no end")
      ->check(CLI::Range(std::int64_t{1}, INT64_MAX));
  recv_command.callback([&] { status = recv(transfer); });

  add_bridge(app, arguments.bridge, status);

  add_tap(app, arguments.tap, status);
  add_record(app, arguments.record, status);
  add_replay(app, arguments.replay, status);
  add_sampler_and_sink(app, arguments.rate, status);
}

}  // namespace shmctl
