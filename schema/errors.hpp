#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

// An error's type says what the caller can do: retry (transient_error), report it to the user (user_error and its
// subtypes), or report a bug (std::logic_error). Callers classify errors by type or code, never by their text.
namespace penstock {

// Causes that a caller handles differently from others of the same type.
enum class error_code : std::uint8_t {
  unspecified,
  needs_task_file,     // the resolution is a setting, which a task given as two URLs cannot have
  lock_timeout,        // another session holds a lock on the target
  statement_canceled,  // by statement_timeout or by an administrator; the session is still usable
  value_too_large,     // for an index entry, or another limit of the target
};

struct error_info {
  error_code code = error_code::unspecified;
  std::string message;   // names the object and the cause; never contains values from table rows
  std::string row_data;  // keys and values from table rows, and server text that may quote them
  std::string hint;      // the next step

  // "message: row_data; hint"
  [[nodiscard]] std::string to_text() const {
    return message + (row_data.empty() ? "" : ": ") + row_data + format_hint();
  }
  // For readers who may not see row values.
  [[nodiscard]] std::string to_redacted_text() const { return message + format_hint(); }

 private:
  [[nodiscard]] std::string format_hint() const { return hint.empty() ? "" : "; " + hint; }
};

struct reportable_error : std::runtime_error {
  explicit reportable_error(error_info details) : std::runtime_error(details.to_text()), info(std::move(details)) {}
  explicit reportable_error(const std::string& message) : reportable_error(error_info{.message = message}) {}

  // The same error, with `context` ("cannot load db.t") before its message, and `default_hint` if it has no hint.
  [[nodiscard]] error_info add_context(const std::string& context, const std::string& default_hint = "") const {
    return {info.code, context + ": " + info.message, info.row_data, info.hint.empty() ? default_hint : info.hint};
  }

  error_info info;
};

// A lost connection, a deadlock, a full disk: the same operation may succeed later.
struct transient_error : reportable_error {
  using reportable_error::reportable_error;
};

// The task cannot continue until the user acts.
struct user_error : reportable_error {
  using reportable_error::reportable_error;
};

// The command line or the task file is invalid.
struct usage_error : user_error {
  using user_error::user_error;
};

// The precheck or the task's state forbids the command. Nothing was changed.
struct precondition_error : user_error {
  using user_error::user_error;
};

}  // namespace penstock
