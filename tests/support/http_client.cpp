#include "tests/support/http_client.hpp"

#include <httplib.h>

namespace penstock::testing {

http_response send_http_request(int port, const http_request& request) {
  httplib::Request message;
  message.method = request.method;
  message.path = request.path;
  for (const auto& [name, value] : request.headers) message.set_header(name, value);
  const httplib::Result result = httplib::Client("127.0.0.1", port).send(message);
  return result ? http_response{result->status, result->body} : http_response{};
}

}  // namespace penstock::testing
