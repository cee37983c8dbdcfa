// Reading each kind of recurrent layer from a node.
#pragma once

#include "runtime/kernels/recurrent.h"
#include "runtime/ops/recurrent/layer.h"

namespace tflserve::recurrent {

// Which of a node's inputs belong to one direction of it. Each is the first of a group.
struct LayerInputs {
  int input = 0;
  int weights = 1;
  int hidden = kAbsent;  // For an LSTM, the cell state follows.
  int gains = kAbsent;
  int aux = kAbsent;
  int aux_weights = kAbsent;
};

// An LSTM's weights, from LayerInputs::weights on. The first three groups go by gate.
struct LstmInputs : LayerInputs {
  int FromInput(int gate) const { return weights + gate; }
  int FromHidden(int gate) const { return weights + 4 + gate; }
  int Peephole(int gate) const {
    return gate == kCellGate ? kAbsent : weights + 8 + (gate == kOutputGate ? 2 : gate);
  }
  int Bias(int gate) const { return weights + 11 + gate; }
  int Gain(int gate) const { return gains == kAbsent ? kAbsent : gains + gate; }
  int Projection() const { return weights + 15; }
  int ProjectionBias() const { return weights + 16; }
  // Without an input gate, the forget gate does its work too.
  int FirstGate(const NodeInfo& node) const {
    return node.has_input(FromInput(kInputGate)) ? kInputGate : kForgetGate;
  }
};

// Each adds the layer's weights to `weights`.
StatusOr<Layer> ReadRnn(const NodeSetup& node, const LayerInputs& inputs, Weights& weights);
StatusOr<Layer> ReadLstm(const NodeSetup& node, const LayerInputs& inputs, Weights& weights);

// Gives a layer with int8 input and output, which has its other products, its projection and cell.
Status AddIntegerCell(const NodeSetup& node, const LstmInputs& inputs, Weights& weights,
                      Layer& layer);

// The "activation" option, where TANH and SIGN_BIT count too.
StatusOr<Activation> CellActivation(const NodeInfo& node);

}  // namespace tflserve::recurrent
