#pragma once

#include "common/config/testbed.h"
