#include "tests/unit/support/graph_builder.h"
