#pragma once

#include "common/config/config.h"
