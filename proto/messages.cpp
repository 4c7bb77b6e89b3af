#include "proto/messages.hpp"

#include <cstdlib>

#include "proto/json_fields.hpp"
#include "proto/json_scan.hpp"

namespace shmbroker::proto {
namespace {

template <class Body>
std::string encode_envelope(const Envelope<Body>& envelope) {
  Json json = std::visit(
      [](const auto& body) {
        Json object = to_json_value(body);
        object["op"] = body.op;
        return object;
      },
      envelope.body);
  json["id"] = envelope.id;
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json parse(std::string_view packet) {
  const auto limit_depth = [](int depth, Json::parse_event_t /*event*/, const Json& /*value*/) {
    if (depth > max_depth) refuse(Errc::protocol_error, "malformed message: nested deeper than ", max_depth);
  };
  Json json = parse_checked(packet, limit_depth, false);
  if (!json.is_object()) refuse(Errc::protocol_error, "malformed message: not a JSON object");
  return json;
}

template <class... Bodies>
void decode_envelope(std::string_view packet, Envelope<std::variant<Bodies...>>& envelope) {
  Json json = parse(packet);
  std::string op;
  from_json_value(json["id"], "id", envelope.id);
  from_json_value(json["op"], "op", op);
  const bool known =
      ((op == Bodies::op && (from_json_value(json, "op", envelope.body.template emplace<Bodies>()), true)) ||
       ...);
  if (!known) {
    refuse(Errc::protocol_error, "release ", release_name, " does not know the message ",
           quote(op.substr(0, 64)));
  }
}

}  // namespace

const std::string_view release_name = SHMBROKER_RELEASE;

std::string default_socket_path() {
  const char* set = std::getenv("SHMBROKER_SOCKET");  // NOLINT(concurrency-mt-unsafe)
  return set != nullptr && *set != '\0' ? set : "/run/shmbroker/control";
}

std::string encode(const Envelope<Request>& request) { return encode_envelope(request); }
std::string encode(const Envelope<Reply>& reply) { return encode_envelope(reply); }

Envelope<Request> decode_request(std::string_view packet) {
  Envelope<Request> request;
  decode_envelope(packet, request);
  return request;
}

Envelope<Reply> decode_reply(std::string_view packet) {
  Envelope<Reply> reply;
  decode_envelope(packet, reply);
  return reply;
}

Failure to_failure(Errc errc, std::string_view text) {
  return {std::string(name_of(errc)), std::string(text)};
}

Errc errc_of(const Failure& failure) {
  const auto names = names_of(Errc{});
  const auto* found = std::find(names.begin() + 1, names.end(), failure.code);
  return found == names.end() ? Errc::protocol_error : static_cast<Errc>(found - names.begin());
}

}  // namespace shmbroker::proto
