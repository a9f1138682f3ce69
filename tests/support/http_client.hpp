#pragma once

#include <map>
#include <string>

namespace penstock::testing {

struct http_response {
  int status = 0;  // 0 if the connection failed
  std::string body;
};

struct http_request {
  std::string path;
  std::map<std::string, std::string> headers;
  std::string method = "GET";
};

// Sends `request` to 127.0.0.1:`port`.
http_response send_http_request(int port, const http_request& request);

}  // namespace penstock::testing
