// Passes that make convolutions and matrix products do more of the work, or less of it.
#pragma once

namespace tflserve {

class Editor;

// A constant for each channel that is added to, or multiplied into, the result of a float product
// goes into its bias and weights.
void FoldScaleAndShift(Editor& edit);

// RELU, RELU6 and RELU_N1_TO_1 become the "activation" option of the node before them.
void FoldActivations(Editor& edit);

// A TRANSPOSE of the last two axes becomes a flag of the BATCH_MATMUL that reads it, and a product
// with a constant matrix becomes a FULLY_CONNECTED that packs the matrix as its weights.
void SimplifyMatrixProducts(Editor& edit);

// A FULLY_CONNECTED reads large quantized weights as they are, where the file has a DEQUANTIZE in
// front of them. Its option "float_arithmetic" then keeps its input from being quantized.
void KeepWeightsCompact(Editor& edit);

// Small FULLY_CONNECTEDs of the same single row become one, whose result is split for free.
void MergeSiblingProducts(Editor& edit);

// SPACE_TO_BATCH_ND, a convolution and BATCH_TO_SPACE_ND become a dilated convolution.
void RestoreDilation(Editor& edit);

// A 1x1 convolution of a concatenation, one of whose parts is a single pixel resized to the whole
// image, becomes a sum, in which that pixel is multiplied once. Pyramid pooling has this form.
void ProjectBeforeSpreading(Editor& edit);

// The stride of 1x1 convolutions moves up through pointwise operators into an earlier convolution,
// so that the pixels which it drops are never computed.
void HoistStrides(Editor& edit);

}  // namespace tflserve
