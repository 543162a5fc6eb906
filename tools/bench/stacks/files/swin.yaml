DATA: { IMG_SIZE: 40, BATCH_SIZE: 2, NUM_WORKERS: 0 }
MODEL:
  TYPE: swin
  NAME: tiny
  SWIN: { EMBED_DIM: 8, DEPTHS: [2], NUM_HEADS: [2], WINDOW_SIZE: 5 }
TRAIN: { EPOCHS: 4, WARMUP_EPOCHS: 1, BASE_LR: 0.1 }
# The RandAugment of its timm can ask Pillow for 0 bits, which a recent one refuses.
AUG: { AUTO_AUGMENT: none }
