#include "runner/output/logs.hpp"

#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include "runner/output/terminal.hpp"
#include "schema/errors.hpp"
#include "schema/text.hpp"
#include "schema/values/charset.hpp"
#include "schema/values/json_text.hpp"

namespace penstock {
namespace {

constexpr const char* json_logger_name = "json";

// Messages contain names and values from the databases, which must not inject log lines or terminal escape sequences.
class escaped_message_formatter : public spdlog::custom_flag_formatter {
 public:
  explicit escaped_message_formatter(bool is_json) : is_json_(is_json) {}

  void format(const spdlog::details::log_msg& message, const std::tm& /*unused*/, spdlog::memory_buf_t& out) override {
    const std::string_view text(message.payload.data(), message.payload.size());
    out.append(is_json_ ? quote_json_string(charset().convert(text)) : make_printable(text));
  }

  [[nodiscard]] std::unique_ptr<custom_flag_formatter> clone() const override {
    return std::make_unique<escaped_message_formatter>(is_json_);
  }

 private:
  bool is_json_;
};

}  // namespace

void start_logs(const std::string& level, const std::string& format) {
  if (!is_one_of(level, "debug info warn warning error"))
    throw usage_error("--log-level takes debug, info, warn or error");
  if (!is_one_of(format, "text json")) throw usage_error("--log-format takes text or json");
  const bool is_json = to_lower(format) == "json";
  const auto sink = std::make_shared<spdlog::sinks::stderr_color_sink_mt>(
      has_color(stderr) ? spdlog::color_mode::always : spdlog::color_mode::never);
  spdlog::set_default_logger(std::make_shared<spdlog::logger>(is_json ? json_logger_name : "text", sink));
  const std::string text_pattern = logs_are_interactive() ? "\r\033[K%T %^%-7l%$ %*" : "%Y-%m-%dT%T.%eZ %-7l %*";
  auto formatter = std::make_unique<spdlog::pattern_formatter>(logs_are_interactive() ? spdlog::pattern_time_type::local
                                                                                      : spdlog::pattern_time_type::utc);
  formatter->add_flag<escaped_message_formatter>('*', is_json)
      .set_pattern(is_json ? R"({"time":"%Y-%m-%dT%T.%eZ","level":"%l","message":%*})" : text_pattern);
  spdlog::set_formatter(std::move(formatter));
  spdlog::set_level(spdlog::level::from_str(to_lower(level)));
}

bool logs_are_interactive() { return is_terminal(stderr) && spdlog::default_logger()->name() != json_logger_name; }

void report_error(std::string_view message) {
  if (spdlog::default_logger()->name() == json_logger_name) return spdlog::error("{}", message);
  fmt::print(stderr, "{} {}\n", colorize_text("error:", text_color::error, stderr),
             join(split(message, '\n'), "\n", make_printable));
}

}  // namespace penstock
