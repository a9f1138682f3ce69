#include "connectors/mysql/binlog/framing.hpp"

#include <memory>

#include <fmt/format.h>
#include <zlib.h>
#include <zstd.h>

#include "connectors/mysql/binlog/event_types.hpp"
#include "schema/errors.hpp"

namespace penstock::mysql {
namespace {

constexpr std::size_t header_bytes = 19;
constexpr std::size_t checksum_bytes = 4;
constexpr std::size_t max_event_bytes = std::size_t{1} << 30;
constexpr std::uint64_t artificial_flag = 0x20;
constexpr std::uint64_t ignorable_flag = 0x80;

struct event_header {
  raw_event event;
  std::size_t size;
  std::uint32_t next_offset;
  bool is_artificial;
};

event_header parse_header(std::string_view bytes) {
  byte_reader in(bytes);
  event_header result{};
  result.event.unix_seconds = static_cast<std::uint32_t>(in.read_little_endian(4));
  result.event.type = in.read_byte();
  result.event.server_id = static_cast<std::uint32_t>(in.read_little_endian(4));
  result.size = in.read_little_endian(4);
  result.next_offset = static_cast<std::uint32_t>(in.read_little_endian(4));
  const std::uint64_t flags = in.read_little_endian(2);
  result.is_artificial = (flags & artificial_flag) != 0;
  result.event.is_ignorable = (flags & ignorable_flag) != 0;
  result.event.body = in.get_remaining();
  if (result.size < header_bytes || result.size > max_event_bytes)
    throw malformed_data_error("its size field is invalid");
  return result;
}

void verify_checksum(std::string_view packet) {
  const std::size_t payload_bytes = packet.size() - checksum_bytes;
  if (crc32_z(0, std::bit_cast<const Bytef*>(packet.data()), payload_bytes) !=
      byte_reader(packet.substr(payload_bytes)).read_little_endian(4)) {
    throw malformed_data_error("its checksum does not match");
  }
}

// Calls `on_event` for each complete event at the start of `bytes`. Returns the number of bytes consumed.
std::size_t split_events(std::string_view bytes, std::uint64_t end_offset, const event_framing::handler& on_event) {
  std::size_t consumed_bytes = 0;
  while (bytes.size() - consumed_bytes >= header_bytes) {
    event_header inner = parse_header(bytes.substr(consumed_bytes));
    if (inner.size > bytes.size() - consumed_bytes) break;
    inner.event.body = inner.event.body.substr(0, inner.size - header_bytes);
    inner.event.end_offset = end_offset;
    on_event(inner.event);
    consumed_bytes += inner.size;
  }
  return consumed_bytes;
}

void decompress_transaction(const raw_event& outer, const event_framing::handler& on_event) {
  constexpr std::uint64_t compression_field = 2;
  constexpr std::size_t output_chunk_bytes = std::size_t{256} * 1024;
  byte_reader in(outer.body);
  bool is_zstd = true;
  while (const std::uint64_t field = read_packed_integer(in)) {
    byte_reader content(in.read_bytes(read_packed_integer(in)));
    if (field == compression_field) is_zstd = read_packed_integer(content) == 0;
  }
  if (!is_zstd) {
    if (split_events(in.get_remaining(), outer.end_offset, on_event) != in.get_remaining().size())
      throw malformed_data_error("it is truncated");
    return;
  }
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  ZSTD_inBuffer input{.src = in.get_remaining().data(), .size = in.get_remaining().size(), .pos = 0};
  byte_buffer pending;
  for (bool has_more = true; has_more;) {
    ZSTD_outBuffer output{.dst = pending.extend(output_chunk_bytes), .size = output_chunk_bytes, .pos = 0};
    if (ZSTD_isError(ZSTD_decompressStream(context.get(), &output, &input)) != 0)
      throw malformed_data_error("its compressed data is corrupt");
    pending.truncate(pending.size() - output_chunk_bytes + output.pos);
    has_more = input.pos < input.size || output.pos == output_chunk_bytes;
    if (const std::size_t consumed_bytes = split_events(pending.view(), outer.end_offset, on_event);
        consumed_bytes > 0) {
      const std::string remainder(pending.view().substr(consumed_bytes));
      pending.clear();
      pending.append(remainder);
    }
  }
  if (!pending.empty()) throw malformed_data_error("it is truncated");
}

}  // namespace

void event_framing::parse_packet(std::string_view packet, const handler& on_event) {
  auto [event, size, next_offset, is_artificial] = parse_header(packet);
  if (size != packet.size()) throw malformed_data_error("its size field is invalid");
  if (event.type == event_type::format_description) {
    if (event.body.size() <= checksum_bytes) throw malformed_data_error("it is truncated");
    has_checksums_ = packet[packet.size() - checksum_bytes - 1] == 1;
  }
  if (has_checksums_) {
    if (event.body.size() < checksum_bytes) throw malformed_data_error("it is truncated");
    verify_checksum(packet);
    event.body.remove_suffix(checksum_bytes);
  }
  const bool is_in_file = !is_artificial && event.type != event_type::heartbeat &&
                          event.type != event_type::heartbeat_v2 &&
                          (next_offset != 0 || event.type != event_type::format_description);
  // The header stores the low 32 bits of the end offset, or 0 inside a MariaDB transaction. It differs from the
  // expected offset when the server omits events from the stream.
  const std::uint64_t expected_offset = offset_ + size;
  const std::uint32_t skipped_bytes = next_offset == 0 ? 0 : next_offset - static_cast<std::uint32_t>(expected_offset);
  if (is_in_file)
    event.end_offset = expected_offset + static_cast<std::uint64_t>(static_cast<std::int32_t>(skipped_bytes));
  event.type == event_type::transaction_payload ? decompress_transaction(event, on_event) : on_event(event);
  if (is_in_file) offset_ = event.end_offset;
  if (event.type == event_type::rotate) {
    const auto rotation = std::get<event::rotate>(parse_event(event, false));
    file_ = rotation.file;
    offset_ = rotation.offset;
  }
}

void event_framing::read_packet(std::string_view packet, const handler& on_event) {
  try {
    parse_packet(packet, on_event);
  } catch (const malformed_data_error& error) {
    throw create_corrupt_binlog_error(get_position(), error);
  }
}

}  // namespace penstock::mysql
