# A small Rails application. It prints its cases, then deletes, and then reads all that is still attached. After each
# of these steps it prints an empty line, and waits for one.
require "json"
require "logger"
require "rails"
require "active_record/railtie"
require "active_job/railtie"
require "action_controller/railtie"
require "active_storage/engine"

class Shop < Rails::Application
  config.load_defaults 6.1
  config.root = ENV.fetch("FOLDER")
  config.eager_load = false
  config.logger = Logger.new(nil)
  config.secret_key_base = "test"
  config.active_job.queue_adapter = :inline
  config.active_storage.analyzers = []
  config.active_storage.service = ENV["BUCKET"] ? :amazon : :local
  config.active_storage.service_configurations = {
    local: { service: "Disk", root: ENV.fetch("UPLOADS") },
    amazon: { service: "S3", bucket: ENV["BUCKET"], endpoint: ENV["ENDPOINT"], region: "us-east-1", force_path_style: true },
  }
end

PICTURE = IO.popen(%w[convert -size 8x8 xc:red png:-], "rb", &:read)

# Rails' own previewers need ffmpeg or Poppler. What it stores for a preview does not depend on who drew it.
class TextPreviewer < ActiveStorage::Previewer
  def self.accept?(blob) = blob.content_type == "text/plain"
  def preview(**) = yield(io: StringIO.new(PICTURE), filename: "preview.png", content_type: "image/png")
end

Shop.config.active_storage.previewers = [TextPreviewer]
Shop.initialize!
ActiveRecord::Migration.verbose = false
Dir[ActiveStorage::Engine.root.join("db/migrate/*.rb")].each { |migration| require migration }
CreateActiveStorageTables.migrate(:up)
%i[users products].each { |table| ActiveRecord::Base.connection.create_table(table) }

class User < ActiveRecord::Base
  has_one_attached :avatar
  has_many_attached :documents
end

# The model does not name it, and its ids are those of users.
class Product < ActiveRecord::Base
  has_one_attached :avatar
end

def picture = { io: StringIO.new(PICTURE), filename: "보고서 1.png", content_type: "image/png" }
def text = { io: StringIO.new("text"), filename: "notes.txt", content_type: "text/plain" }
def user(avatar = picture) = User.create!(avatar: avatar)
def file(key) = ["file", ENV["BUCKET"] ? key : ActiveStorage::Blob.service.path_for(key)]
def parts(blob) = [["row", blob.key], file(blob.key)]
def avatar(record) = parts(record.avatar.blob)
def variant(blob) = parts(blob.variant(resize_to_limit: [4, 4]).processed.image.blob)

def untracked_variant(blob, size)
  ActiveStorage.track_variants = false
  [file(blob.variant(resize_to_limit: [size, size]).processed.key)]
ensure
  ActiveStorage.track_variants = true
end

def losing_jobs
  ActiveStorage::PurgeJob.queue_adapter = :test
  yield
ensure
  ActiveStorage::PurgeJob.queue_adapter = :inline
end

DELETES = []

def example(title, goes, stays, &delete)
  puts JSON.generate([title, goes, stays])
  DELETES << delete
end

user.then do |one|
  other = user.avatar.blob
  example("`destroy`", avatar(one), parts(other) + variant(other) + untracked_variant(other, 2)) { one.destroy! }
end
user.then do |one|
  example("`destroy`, with variants", avatar(one) + variant(one.avatar.blob) + untracked_variant(one.avatar.blob, 2), []) { one.destroy! }
end
user.then { |one| example("A new file in place of the old", avatar(one), []) { one.avatar.attach(picture) } }
user.then do |one|
  one.documents.attach(text, picture)
  notes, scan = one.documents.blobs.order(:id).to_a
  notes.preview(resize_to_limit: [4, 4]).processed
  goes = avatar(one) + parts(notes) + parts(scan) + parts(notes.preview_image.blob) + variant(notes.preview_image.blob)
  goes += variant(scan) + untracked_variant(scan, 2) + untracked_variant(scan, 3)
  example("`delete_all`, with variants and a preview", goes, avatar(Product.create!(id: one.id, avatar: picture))) do
    User.where(id: one.id).delete_all
  end
end
user.then { |one| example("`detach`", avatar(one), []) { one.avatar.detach } }
user.then do |one|
  example("`destroy`, whose purge job is lost", avatar(one) + variant(one.avatar.blob), []) { losing_jobs { one.destroy! } }
end
user.then do |one|
  blob = one.avatar.blob
  Product.create!(id: 1000, avatar: blob)
  example("One of two records that share a blob", [], parts(blob) + variant(blob)) { User.where(id: one.id).delete_all }
end
user.then do |one|
  blob = one.avatar.blob
  example("`detach`, and `attach` to another record", [], parts(blob) + variant(blob)) { one.avatar.detach; user(blob) }
end
user.then do |one|
  example("A delete that is rolled back", [], avatar(one)) { User.transaction { one.destroy!; raise ActiveRecord::Rollback } }
end
example("An upload that is never attached", parts(ActiveStorage::Blob.create_and_upload!(**picture)), []) {}

def pause
  puts
  $stdout.flush
  $stdin.gets or exit
end

pause
DELETES.each(&:call)
pause
[User, Product].flat_map(&:all).map(&:avatar).select(&:attached?).each do |attached|
  raise "#{attached.key} has changed" unless attached.download == PICTURE
  attached.variant(resize_to_limit: [4, 4]).processed.download
end
pause
