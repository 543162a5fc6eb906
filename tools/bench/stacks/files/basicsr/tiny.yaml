name: tiny
model_type: SRModel
scale: 2
num_gpu: auto
manual_seed: 0
datasets:
  train:
    name: noise
    type: PairedImageDataset
    dataroot_gt: large/train/c0
    dataroot_lq: small/train/c0
    io_backend: { type: disk }
    gt_size: 8
    use_hflip: true
    use_rot: true
    num_worker_per_gpu: 0
    batch_size_per_gpu: 2
  val:
    name: other
    type: PairedImageDataset
    dataroot_gt: large/val/c0
    dataroot_lq: small/val/c0
    io_backend: { type: disk }
network_g: { type: MSRResNet, num_feat: 4, num_block: 1, upscale: 2 }
path: { resume_state: null }
train:
  total_iter: 12
  ema_decay: 0.9
  optim_g: { type: Adam, lr: 0.001 }
  scheduler: { type: CosineAnnealingRestartLR, periods: [12], restart_weights: [1] }
  pixel_opt: { type: L1Loss }
val:
  val_freq: 4
  save_img: false
  metrics:
    psnr: { type: calculate_psnr, crop_border: 0 }
logger: { print_freq: 1, save_checkpoint_freq: 2, use_tb_logger: false }
