// GEMMLowp's output stage, as an epilogue. The table has a row for all columns, or one for each:
// multiplier, shift, offset, and the two bounds as 16-bit halves.
CONSTANT(64, bool, PER_COLUMN, false);
layout(std430, binding = EPILOGUE_BINDING) readonly buffer Stage { ivec4 stage_table[]; };

int epilogue(int value, uint batch, uint row, uint column) {
    ivec4 stage = stage_table[PER_COLUMN ? column : 0u];
    int up = max(-stage.y, 0);
    int raised = value << up;
    if (raised >> up != value) raised = (value >> 31) ^ 0x7fffffff;

    // (raised * multiplier + 2^30) >> 31, whose magnitude can reach 2^31.
    int high, low;
    uint carry;
    imulExtended(raised, stage.x, high, low);
    uint rounded = uaddCarry(uint(low), 1u << 30, carry);
    high += int(carry);
    uint product = uint(high) << 1 | rounded >> 31;
    uint magnitude = high < 0 ? 0u - product : product;

    int down = max(stage.y, 0);
    int lowered = int(min((magnitude + (1u << down >> 1)) >> down, 0x7fffffffu));
    ivec2 bounds = ivec2(stage.w << 16, stage.w) >> 16;
    return clamp(high < 0 ? -lowered : lowered, bounds.x - stage.z, bounds.y - stage.z) + stage.z;
}
