#include "runner/http/console.hpp"

#include <httplib.h>
#include <re2/re2.h>
#include <spdlog/spdlog.h>

#include "runner/http/console_data.hpp"

namespace penstock {
namespace {

constexpr const char* page_html =
#include "assets/console/page.html.inc"
    ;

constexpr std::size_t request_thread_count = 8;

// Constant-time comparison. `secret` must not be empty.
bool is_same_secret(std::string_view credentials, std::string_view secret) {
  std::size_t difference = credentials.size() ^ secret.size();
  for (std::size_t i = 0; i < credentials.size(); ++i)
    difference |= static_cast<unsigned char>(credentials[i] ^ secret[i % secret.size()]);
  return difference == 0;
}

}  // namespace

class console::server {
 public:
  server(const task_file& task, const task_metrics& metrics) : settings_(task.console), data_(task.spec, metrics) {
    http_.new_task_queue = [] { return new httplib::ThreadPool(request_thread_count); };
    // httplib's default, SO_REUSEPORT, would let two runners bind the same port.
    http_.set_socket_options([](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });
    http_.set_keep_alive_max_count(1).set_read_timeout(2).set_payload_max_length(1024);
    http_.set_default_headers({{"Cache-Control", "no-store"},
                               {"X-Content-Type-Options", "nosniff"},
                               {"Content-Security-Policy",
                                "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
                                "connect-src 'self'; img-src data:; frame-ancestors 'none'"}});
    http_.set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      return authorize_request(request, response) ? httplib::Server::HandlerResponse::Unhandled
                                                  : httplib::Server::HandlerResponse::Handled;
    });
    http_.set_exception_handler([](const auto&, httplib::Response& response, const auto&) {
      set_error_response(response, 503, "cannot read the task's state from the target");
    });
    http_.Get("/", [](const auto&, httplib::Response& response) {
      response.set_content(page_html, "text/html; charset=utf-8");
    });
    http_.Get("/state", [this](const auto&, httplib::Response& response) {
      response.set_content(data_.format_page_json(), "application/json");
    });
    http_.Get("/metrics", [this](const auto&, httplib::Response& response) {
      response.set_content(data_.format_metrics(), "text/plain; version=0.0.4; charset=utf-8");
    });
    http_.Get("/healthz", [&metrics](const auto&, httplib::Response& response) {
      metrics.is_retrying ? set_error_response(response, 503, "retrying")
                          : response.set_content(metrics.holds_task_lock ? "ok\n" : "standing by\n", "text/plain");
    });
    if (!http_.bind_to_port(settings_.host, settings_.port)) {
      throw user_error({.message = fmt::format("cannot listen on {}:{}", settings_.host, settings_.port),
                        .hint = "set `listen` to a local address and a free port"});
    }
    thread_ = std::jthread([this] { http_.listen_after_bind(); });
    http_.wait_until_ready();
    spdlog::info("the console is at http://{}:{}/", settings_.host, settings_.port);
  }

  server(const server&) = delete;
  server& operator=(const server&) = delete;

  ~server() {
    data_.stop();
    http_.stop();
  }

 private:
  static void set_error_response(httplib::Response& response, int status, const std::string& reason) {
    response.status = status;
    response.set_content(reason + '\n', "text/plain");
  }

  bool authorize_request(const httplib::Request& request, httplib::Response& response) const {
    // Prevents DNS rebinding, in which a foreign site resolves its host name to the loopback address.
    std::string host = to_lower(request.get_header_value("Host"));
    RE2::Replace(&host, R"(:\d+$)", "");
    if (settings_.is_loopback() && host != settings_.host && !is_one_of(host, "localhost 127.0.0.1 [::1]")) {
      set_error_response(response, 403, "the Host header must name a loopback address");
      return false;
    }
    if (settings_.token.empty() || request.path == "/healthz") return true;
    const std::string credentials = request.get_header_value("Authorization");
    if (is_same_secret(credentials, "Bearer " + settings_.token) ||
        is_same_secret(credentials, httplib::make_basic_authentication_header("penstock", settings_.token).second))
      return true;
    response.set_header("WWW-Authenticate", R"(Basic realm="penstock")");
    set_error_response(response, 401, "send listen_token as a bearer token, or as the password of user penstock");
    return false;
  }

  console_settings settings_;
  console_data data_;
  httplib::Server http_;
  std::jthread thread_;
};

console::console(const task_file& task, const task_metrics& metrics)
    : server_(task.console.port == 0 ? nullptr : std::make_unique<server>(task, metrics)) {}

console::~console() = default;

}  // namespace penstock
