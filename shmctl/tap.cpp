#include <algorithm>
#include <iostream>

#include "output_file.hpp"
#include "session_json.hpp"
#include "transfer.hpp"

namespace shmctl {
namespace {

using namespace shmbroker;

std::string to_hex(std::span<const std::byte> bytes, std::string_view separator) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  for (const std::byte byte : bytes) {
    if (!text.empty()) text += separator;
    text +=
        {digits[std::to_integer<std::size_t>(byte) / 16], digits[std::to_integer<std::size_t>(byte) % 16]};
  }
  return text;
}

std::string to_ascii(std::span<const std::byte> bytes) {
  std::string text;
  for (const std::byte byte : bytes)
    text += byte >= std::byte{' '} && byte <= std::byte{'~'} ? static_cast<char>(byte) : '.';
  return text;
}

std::string padded(const std::string& text, std::size_t width) {
  return std::string(width - std::min(width, text.size()), ' ') + text + "  ";
}

std::string line_for(const Message& message, std::uint64_t missed, const TapArguments& arguments) {
  const std::uint64_t size = message.total_size();
  const auto start = message.bytes().first(std::min(arguments.bytes, message.size()));
  if (arguments.json)
    return Json{{"size_bytes", size},
                {"parts", message.part_count()},
                {"missed", missed},
                {"hex", to_hex(start, "")}}
               .dump() +
           '\n';
  return padded(format_size(size), 11) + padded(std::to_string(message.part_count()), 5) +
         padded(std::to_string(missed), 8) + to_hex(start, " ") + "  " + to_ascii(start) + '\n';
}

}  // namespace

int tap(const TapArguments& arguments) {
  TransferArguments source = arguments.source;
  // Opening a session would create it.
  source.session_options.owner =
      std::to_string(connect_now().session(source.session, source.session_options.owner).uid);
  source.session_options = as_onlooker(source.session_options);
  OutputFile output("-");
  if (arguments.raw && output.is_terminal())
    throw std::runtime_error(
        "--raw would write binary data to the terminal; redirect it to a file or a pipe");
  const auto print = [&](const std::string& text) { output.write(std::as_bytes(std::span(text))); };
  TransferSession session(source, "tap");
  Receiver in = session->receiver(source.channel, {.wait = Wait::block,
                                                   .tap = true,
                                                   .await_channel = arguments.waits,
                                                   .every = source.channel_options.every});
  if (!arguments.raw && !arguments.json) print("       SIZE  PARTS    MISSED  START\n");

  std::uint64_t seen = 0;
  Status status = Status::ok;
  for (std::uint64_t missed = 0; seen != source.count; ++seen) {
    Result<Message> message = in.receive();
    status = message.status();
    if (!message) break;
    if (arguments.raw) {
      for (const std::span<const std::byte> part : message->parts()) output.write(part);
    } else {
      const std::string line = line_for(*message, in.missed() - missed, arguments);
      missed = in.missed();
      message->reset();  // a pager may block the write for long
      print(line);
    }
  }
  std::cerr << "shmctl: saw " << seen << " and missed " << in.missed()
            << (status == Status::peer_lost ? "; a sender died or failed\n" : "\n");
  return status == Status::peer_lost ? 1 : 0;
}

}  // namespace shmctl
