// The hand-written decoders and encoders, against generated code and against damaged input.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <random>
#include <string>
#include <vector>

#include "proto/inference.pb.h"
#include "proto/serving.pb.h"
#include "server/codec/infer.h"
#include "server/codec/infer_json.h"
#include "server/codec/predict.h"
#include "server/codec/predict_json.h"
#include "server/codec/wire.h"
#include "server/http/request_reader.h"
#include "server/repository/warm_up.h"

namespace tflserve::server {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using namespace std::string_literals;

constexpr int64_t kLimit = 1 << 16;

template <typename T>
std::vector<T> ValuesOf(const Input& input) {
  std::vector<T> values(input.data.size() / sizeof(T));
  input.data.CopyTo(values.data());
  return values;
}

std::vector<std::string_view> Cut(std::string_view whole, size_t size) {
  std::vector<std::string_view> pieces;
  for (size_t at = 0; at < whole.size(); at += size) {
    pieces.push_back(whole.substr(at, size));
    pieces.emplace_back();
  }
  return pieces;
}

std::string PredictMessage() {
  tensorflow::serving::PredictRequest message;
  message.mutable_model_spec()->set_name("ranker");
  message.mutable_model_spec()->mutable_version()->set_value(300);
  tensorflow::TensorProto& tensor = (*message.mutable_inputs())["x"];
  tensor.set_dtype(tensorflow::DT_INT16);
  tensor.mutable_tensor_shape()->add_dim()->set_size(3);
  tensor.add_int_val(-300);
  tensor.add_int_val(7);
  return message.SerializeAsString();
}

std::string InferMessage() {
  inference::ModelInferRequest message;
  message.set_model_name("ranker");
  (*message.mutable_parameters())["sequence_id"].set_int64_param(12);
  inference::InferTensor& tensor = *message.add_inputs();
  tensor.set_name("x");
  tensor.set_datatype("UINT8");
  tensor.add_shape(3);
  message.add_raw_input_contents("\1\2\3");
  return message.SerializeAsString();
}

TEST(Predict, ReadsAMessageHoweverItIsCut) {
  const std::string message = PredictMessage();
  for (size_t size = 1; size <= message.size(); ++size) {
    const std::vector<std::string_view> pieces = Cut(message, size);
    Request request(Protocol::kTensorFlowServing, kLimit);
    ASSERT_TRUE(DecodePredict(ByteRun(pieces), request).ok());
    EXPECT_EQ(request.model.name, "ranker");
    EXPECT_EQ(request.model.version, 300);
    EXPECT_THAT(ValuesOf<int16_t>(request.inputs.at(0)), ElementsAre(-300, 7, 7));
  }
}

TEST(Infer, ReadsAMessageHoweverItIsCutAndCopiesNoTensor) {
  const std::string message = InferMessage();
  for (size_t size = 1; size <= message.size(); ++size) {
    const std::vector<std::string_view> pieces = Cut(message, size);
    Request request(Protocol::kOpenInference, kLimit);
    ASSERT_TRUE(DecodeInfer(ByteRun(pieces), request).ok());
    EXPECT_EQ(request.sequence.id, "12");
    EXPECT_THAT(ValuesOf<uint8_t>(request.inputs.at(0)), ElementsAre(1, 2, 3));
    EXPECT_EQ(request.kept_bytes(), 0);
  }
}

// A request whose input "x" is a float32 of shape [2] with these further fields.
std::string FloatMessage(const std::string& values) {
  std::string message;
  wire::Writer out(message);
  out.Nested(2, [&] {
    out.Bytes(1, "x");
    out.Bytes(2, values + "\x08\x01\x12\x04\x12\x02\x08\x02");
  });
  return message;
}

TEST(Predict, UsesPackedFloatsInPlaceAndAcceptsUnpackedOnes) {
  const std::string one = "\0\0\x80\x3f"s;
  const std::string two = "\0\0\0\x40"s;
  for (const bool packed : {true, false}) {
    const std::string message =
        FloatMessage(packed ? "\x2a\x08" + one + two : "\x2d" + one + "\x2d" + two);
    Request request(Protocol::kTensorFlowServing, kLimit);
    ASSERT_TRUE(DecodePredict(ByteRun(message), request).ok());
    EXPECT_THAT(ValuesOf<float>(request.inputs.at(0)), ElementsAre(1, 2));
    EXPECT_EQ(request.kept_bytes(), packed ? 0 : 8);
  }
}

TEST(Predict, WritesWhatGeneratedCodeReads) {
  const std::vector<int8_t> values(200, -2);
  const Output output{"y", {DType::kInt8, {1, 200}, std::as_bytes(std::span(values))}};
  tensorflow::serving::PredictResponse response;
  ASSERT_TRUE(response.ParseFromString(*EncodePredict({"m", 0, "s", "", {&output, 1}}, false)));
  EXPECT_TRUE(response.model_spec().has_version());
  EXPECT_EQ(response.outputs().at("y").tensor_shape().dim(1).size(), 200);
  EXPECT_THAT(response.outputs().at("y").int_val(), ::testing::ElementsAreArray(values));
}

TEST(Request, LimitsTheSumOfItsInputs) {
  const std::string message = PredictMessage() + PredictMessage();
  Request request(Protocol::kTensorFlowServing, 11);
  EXPECT_THAT(DecodePredict(ByteRun(message), request).ToString(), HasSubstr("at least 12 bytes"));
}

TEST(Request, LimitsItsId) {
  Request request(Protocol::kOpenInference, kLimit);
  const std::string json = R"({"inputs":[],"id":")" + std::string(4097, 'a') + R"("})";
  EXPECT_THAT(DecodeInferJson(json, "", request).status().ToString(),
              HasSubstr("id has 4097 bytes; the limit is 4096"));
}

using Decode = std::function<Status(const std::string&, Request&)>;

// Whatever a decoder accepts must have as many bytes as its shape says.
void ExpectSoundWhenDamaged(const std::string& good, const Decode& decode) {
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string bytes = good;
    for (int k = 0; k < round % 3; ++k) {
      bytes[random() % bytes.size()] = static_cast<char>(random());
    }
    if (round % 7 == 6) bytes.resize(random() % bytes.size());
    Request request(Protocol::kOpenInference, kLimit);
    if (const Status status = decode(bytes, request); !status.ok()) {
      ASSERT_NE(bytes, good) << status;
      ++refused;
      continue;
    }
    for (const Input& input : request.inputs) {
      if (input.type == DType::kString) continue;
      ASSERT_EQ(input.data.size(), ByteSize(input.type, input.shape.Count()));
    }
  }
  EXPECT_GT(refused, 100);
}

TEST(Decoders, AreSoundOnDamagedInput) {
  ExpectSoundWhenDamaged(PredictMessage(), [](const std::string& bytes, Request& request) {
    return DecodePredict(ByteRun(bytes), request);
  });
  ExpectSoundWhenDamaged(InferMessage(), [](const std::string& bytes, Request& request) {
    return DecodeInfer(ByteRun(bytes), request);
  });
  ExpectSoundWhenDamaged(
      R"({"inputs":[{"name":"x","datatype":"FP16","shape":[2,1],"data":[[1e3],[NaN]]}]})",
      [](const std::string& bytes, Request& request) {
        return DecodeInferJson(bytes, "", request).status();
      });
  const std::vector<Signature> signatures = {{"serving_default", {{.name = "x"}}}};
  ExpectSoundWhenDamaged(R"({"instances":[{"x":[1,2]},{"x":[3,-Infinity]}]})",
                         [&](const std::string& bytes, Request& request) {
                           return DecodePredictJson(bytes, Binder(signatures, 0), request).status();
                         });
}

TEST(WarmUp, RefusesWhatIsNotATfRecordFile) {
  EXPECT_THAT(*ReadWarmUpRequests(""), ::testing::IsEmpty());
  EXPECT_THAT(ReadWarmUpRequests("short").status().ToString(), HasSubstr("record 0: it is cut"));
  EXPECT_THAT(ReadWarmUpRequests(std::string(64, '\xff')).status().ToString(),
              HasSubstr("checksum"));
}

std::vector<std::string> ReadBodies(std::string_view bytes, size_t step) {
  std::vector<std::string> bodies;
  RequestReader reader(kLimit);
  while (!bytes.empty()) {
    const std::span<char> space = reader.Space();
    const size_t count = bytes.copy(space.data(), std::min(step, space.size()));
    bytes.remove_prefix(count);
    reader.Received(count);
    while (reader.Parse().value() == RequestReader::Progress::kComplete) {
      bodies.push_back(reader.Take().body);
    }
  }
  return bodies;
}

TEST(RequestReader, ReadsRequestsHoweverTheyAreCut) {
  const std::string bytes =
      "POST /a HTTP/1.1\r\nContent-Length: 5\r\n\r\nhello"
      "GET /b HTTP/1.1\r\n\r\n"
      "POST /c HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n";
  for (size_t step = 1; step <= bytes.size(); ++step) {
    EXPECT_THAT(ReadBodies(bytes, step), ElementsAre("hello", "", "abc")) << step;
  }
}

TEST(RequestReader, MakesRoomForABodyOnlyAsItArrives) {
  const std::string head = "POST /a HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n";
  RequestReader reader(1'000'000);
  reader.Received(head.copy(reader.Space().data(), head.size()));
  std::vector<size_t> kilobytes;
  while (reader.Parse().value() == RequestReader::Progress::kInBody) {
    const size_t size = reader.Space().size();
    reader.Received(size);
    kilobytes.push_back(size >> 10);
  }
  EXPECT_THAT(kilobytes, ElementsAre(16, 16, 32, 64, 128, 256, 256, 208));
}

}  // namespace
}  // namespace tflserve::server
