#include "connectors/mysql/binlog/xa_buffer.hpp"

namespace penstock::mysql {

void xa_buffer::append(const raw_event& raw) {
  if (!open_events_) return;
  if (prepared_bytes_ + open_events_->size() + raw.body.size() > max_bytes_) {
    open_events_.reset();
    return;
  }
  raw.append_to(*open_events_);
}

void xa_buffer::prepare(const std::string& xid) {
  extract_prepared(xid);
  if (auto events = extract_open()) {
    prepared_bytes_ += events->size();
    prepared_events_[xid] = std::move(*events);
  }
}

std::optional<byte_buffer> xa_buffer::extract_open() { return std::exchange(open_events_, byte_buffer()); }

std::optional<byte_buffer> xa_buffer::extract_prepared(const std::string& xid) {
  auto entry = prepared_events_.extract(xid);
  if (!entry) return std::nullopt;
  prepared_bytes_ -= entry.mapped().size();
  return std::move(entry.mapped());
}

}  // namespace penstock::mysql
