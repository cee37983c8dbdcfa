"""LiteRT inside MLServer, as a user would write it: one interpreter, on one thread."""

from pathlib import Path

from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceRequest, InferenceResponse

import cases


class LiteRtModel(MLModel):
    async def load(self) -> bool:
        self.model = cases.LiteRT(Path(self.settings.parameters.uri))
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        inputs = {tensor.name: NumpyCodec.decode_input(tensor) for tensor in payload.inputs}
        answers = self.model.run(self.model.default_signature(), inputs)
        outputs = [NumpyCodec.encode_output(name, value) for name, value in answers.items()]
        return InferenceResponse(model_name=self.name, outputs=outputs)
