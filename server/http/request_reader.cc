#include "server/http/request_reader.h"

#include <algorithm>
#include <boost/beast/core/string.hpp>
#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/error.hpp>
#include <cstring>
#include <utility>

namespace tflserve::server {
namespace {

namespace beast = boost::beast;
using beast::error_code;
using beast::http::field;
using Text = beast::string_view;

constexpr size_t kBufferBytes = 16 << 10;  // Also the limit on a request's head.
// A body grows as it arrives, and at most doubles, so that a client cannot take memory by
// announcing a large one.
constexpr size_t kLongestBodyStep = 256 << 10;

}  // namespace

class RequestReader::Parser final : public beast::http::basic_parser<true> {
 public:
  explicit Parser(int64_t max_body_bytes) {
    header_limit(kBufferBytes);
    body_limit(max_body_bytes);
  }

  // A body of known length is read straight into place, without the parser.
  size_t body_bytes_due() const {
    return is_header_done() ? content_length().value_or(request.body.size()) - request.body.size()
                            : 0;
  }
  bool needs_parsing() const { return !is_header_done() || (chunked() && !is_done()); }

  HttpRequest request;

 private:
  void on_request_impl(beast::http::verb, Text method, Text target, int version,
                       error_code&) override {
    request.method = std::string(method);
    request.target = std::string(target);
    request.keep_alive = version >= 11;
  }
  void on_field_impl(field known, Text name, Text value, error_code&) override {
    if (known == field::expect) request.expects_continue = beast::iequals(value, "100-continue");
    if (std::string* kept = PlaceOf(known, name)) *kept = std::string(value);
  }
  void on_header_impl(error_code&) override { header_seen_ = true; }
  size_t on_chunk_body_impl(uint64_t, Text bytes, error_code&) override {
    request.body.append(bytes.data(), bytes.size());
    return bytes.size();
  }
  size_t on_body_impl(Text, error_code&) override { return 0; }
  void on_response_impl(int, Text, int, error_code&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, error_code&) override {}
  void on_chunk_header_impl(uint64_t, Text, error_code&) override {}
  void on_finish_impl(error_code&) override {}

  std::string* PlaceOf(field known, Text name) {
    if (header_seen_) return nullptr;  // A trailer.
    if (known == field::authorization) return &request.authorization;
    if (known == field::content_encoding) return &request.content_encoding;
    if (beast::iequals(name, "Inference-Header-Content-Length")) return &request.json_length;
    if (beast::iequals(name, "X-Request-Id")) return &request.trace_id;
    const bool is_trace = request.trace_id.empty() && beast::iequals(name, "traceparent");
    return is_trace ? &request.trace_id : nullptr;
  }

  bool header_seen_ = false;
};

RequestReader::RequestReader(int64_t max_body_bytes)
    : max_body_bytes_(max_body_bytes),
      parser_(std::make_unique<Parser>(max_body_bytes)),
      buffer_(kBufferBytes) {}

RequestReader::~RequestReader() = default;

HttpRequest RequestReader::Take() {
  return std::move(std::exchange(parser_, std::make_unique<Parser>(max_body_bytes_))->request);
}

HttpRequest& RequestReader::request() { return parser_->request; }

std::span<char> RequestReader::Space() {
  if (const size_t due = parser_->body_bytes_due(); due > 0 && begin_ == end_) {
    std::string& body = request().body;
    body_space_ = std::min(due, std::clamp(body.size(), kBufferBytes, kLongestBodyStep));
    body.reserve(body.size() + due);  // Address space only, until it is written.
    body.resize(body.size() + body_space_);
    return std::span(body).last(body_space_);
  }
  std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
  end_ -= std::exchange(begin_, 0);
  return std::span(buffer_).subspan(end_);
}

void RequestReader::Received(size_t count) {
  if (body_space_ == 0) {
    end_ += count;
  } else {
    request().body.resize(request().body.size() - std::exchange(body_space_, 0) + count);
  }
}

Status RequestReader::ParseBuffered() {
  using beast::http::error;
  error_code failure;
  while (!failure && begin_ < end_ && parser_->needs_parsing()) {
    begin_ += parser_->put(boost::asio::const_buffer(&buffer_[begin_], end_ - begin_), failure);
  }
  if (failure == error::body_limit) {
    return Error(absl::StatusCode::kResourceExhausted,
                 "the body has more than {} bytes (--max_request_bytes)", max_body_bytes_);
  }
  if (failure == error::header_limit || (failure && end_ - begin_ == kBufferBytes)) {
    return Invalid("the headers have more than {} bytes", kBufferBytes);
  }
  if (!failure || failure == error::need_more) return OkStatus();
  return Invalid("the request is not valid HTTP/1.1: {}", failure.message());
}

StatusOr<RequestReader::Progress> RequestReader::Parse() {
  RETURN_IF_ERROR(ParseBuffered());
  if (!parser_->is_header_done()) return Progress::kInHead;
  const size_t buffered = std::min(parser_->body_bytes_due(), end_ - begin_);
  request().body.append(buffer_.data() + begin_, buffered);
  begin_ += buffered;
  if (parser_->needs_parsing() || parser_->body_bytes_due() > 0) return Progress::kInBody;
  request().keep_alive &= parser_->keep_alive();
  return Progress::kComplete;
}

}  // namespace tflserve::server
