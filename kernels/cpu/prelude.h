// Gives the host's C++ compiler what NVRTC has built in. It includes no system header, so that builds stay quick.
#pragma once

#include "abi.h"

#include "keywords.h"

#include "vectors.h"

#include "threads.h"

#include "library.h"

#include "atomics.h"
#include "conversions.h"
#include "entry.h"
#include "intrinsics.h"
#include "mathematics.h"
#include "saturation.h"
#include "texture.h"
#include "warp.h"

#include "refusals.h"
