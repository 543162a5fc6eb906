// Only what ProcessGroupGloo.hpp names; the definitions are in libtorch.
#pragma once

namespace gloo::transport {

class Device;
class UnboundBuffer;

}  // namespace gloo::transport
